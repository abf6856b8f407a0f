package journal

import (
	"bytes"
	"maps"
	"sync"
)

// decodeCache saves decoding a line again while the line's bytes stay the same. Without
// it, decoding the card's other records is most of what a full node adds to a Prepare.
// The zero value is ready to use.
type decodeCache struct {
	mu       sync.Mutex
	byOffset map[int]decodedLine
}

type decodedLine struct {
	line
	entry entry
}

func (c *decodeCache) decode(l line) (entry, error) {
	c.mu.Lock()
	known, ok := c.byOffset[l.offset]
	c.mu.Unlock()
	if ok && bytes.Equal(known.text, l.text) {
		return known.entry, nil
	}
	e, err := decode(l.text)
	if err != nil {
		return entry{}, err
	}
	l.text = bytes.Clone(l.text) // or the cache would keep the whole file's text in memory
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byOffset == nil {
		c.byOffset = map[int]decodedLine{}
	}
	c.byOffset[l.offset] = decodedLine{l, e}
	return e, nil
}

// prune forgets the lines that are no longer in text.
func (c *decodeCache) prune(text []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.byOffset, func(_ int, d decodedLine) bool { return !d.within(text) })
}
