package device

// Event is something that a card reports once, and only to the processes that
// listen at that moment. Vendor.ApplyEvent says what an event means.
type Event struct {
	// Card is the card's Address.ID, and Model is the model of its chip.
	Card  string `json:"card"`
	Model string `json:"model"`
	// Code is the vendor's number, such as an XID.
	Code uint64 `json:"code"`
	// Instance is the partition in which the event happened, if that is known.
	Instance *Instance `json:"instance,omitempty"`
}
