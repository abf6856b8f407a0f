package ascend

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-dra/kerf/internal/backend/ascend/dcmi"
	"github.com/kerf-dra/kerf/internal/device"
	"github.com/kerf-dra/kerf/internal/util/durable"
)

// A card's address holds DCMI's card id, and the journal holds the address. But
// libdcmi numbers plug-in cards by slot if it can run dmidecode, and otherwise
// by PCI bus, so another image can see other ids. Kerf therefore stores which chip
// is behind each id that a claim has used. A renumbered card answers to its
// former id too, so that its claims can end.

const cardPrefix = "card-"

func addressOf(cardID int32) device.Address {
	name := fmt.Sprint(cardPrefix, cardID)
	return device.Address{ID: name, Name: name}
}

// cardChip identifies one chip of a card.
type cardChip struct {
	Physical int    `json:"physical"`
	UUID     string `json:"uuid"`
}

func (b *backend) cardChipPath(card device.Address) string {
	return filepath.Join(b.host.PluginDir, card.ID+".json")
}

// storeCardChip stores which chip is on a card, once in the life of the process.
func (b *backend) storeCardChip(card device.Address, c dcmi.Chip) error {
	if b.storedCards[card.ID] || b.host.ReadOnly {
		return nil
	}
	uuid, err := c.UUID()
	if err != nil {
		return err
	}
	known := cardChip{Physical: c.Physical, UUID: uuid}
	if stored, err := b.readCardChip(card); err != nil || stored != known {
		data, err := json.Marshal(known)
		if err != nil {
			return err
		}
		if err := durable.Replace(b.cardChipPath(card), data, 0o600); err != nil {
			return err
		}
	}
	b.storedCards[card.ID] = true
	return nil
}

func (b *backend) readCardChip(card device.Address) (known cardChip, err error) {
	data, err := os.ReadFile(b.cardChipPath(card))
	if err == nil {
		err = json.Unmarshal(data, &known)
	}
	return known, err
}

// renumbered returns the present id of a card whose former id DCMI no longer lists.
func (b *backend) renumbered(formerID int32) (id int32, ok bool) {
	known, err := b.readCardChip(addressOf(formerID))
	if err != nil {
		return 0, false
	}
	listed, err := b.dcmi.Cards()
	if err != nil || slices.Contains(listed, formerID) {
		return 0, false
	}
	c, err := b.dcmi.Chip(known.Physical)
	if err != nil {
		return 0, false
	}
	uuid, err := c.UUID()
	return c.Card(), err == nil && uuid == known.UUID
}

// chips returns the chips of a card, by physical id.
func (b *backend) chips(card device.Address) ([]dcmi.Chip, error) {
	number, err := strconv.ParseInt(strings.TrimPrefix(card.ID, cardPrefix), 10, 32)
	if err != nil {
		return nil, fmt.Errorf("%q is not the address of an Ascend card", card.ID)
	}
	chips, err := b.dcmi.Chips(int32(number))
	if errors.As(err, new(dcmi.Code)) {
		if id, ok := b.renumbered(int32(number)); ok {
			chips, err = b.dcmi.Chips(id)
		}
	}
	if err == nil && len(chips) == 0 {
		err = dcmi.NoDevice
	}
	if err != nil {
		return nil, failure("reach the card", err)
	}
	slices.SortFunc(chips, func(a, b dcmi.Chip) int { return a.Physical - b.Physical })
	return chips, nil
}
