package inventory

// Discovered returns the cards as this process last found them, with the changes that
// still wait for devices to retire. It reports false while the catalog has only its file.
func (c *Catalog) Discovered() (Inventory, bool) {
	wanted := c.Snapshot().wanted
	return Inventory{Cards: wanted}, wanted != nil
}
