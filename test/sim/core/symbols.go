package core

import (
	"bytes"
	"debug/elf"
	"slices"
)

// HideSymbols returns a copy of a shared library in which dlsym cannot find
// the given names. Each symbol loses its first letter; the string table stays
// as it is, because symbols share its bytes.
func HideSymbols(library []byte, names []string) ([]byte, error) {
	file, err := elf.NewFile(bytes.NewReader(library))
	if err != nil {
		return nil, err
	}
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}
	patched, table := bytes.Clone(library), file.SectionByType(elf.SHT_DYNSYM)
	for i, symbol := range symbols {
		if slices.Contains(names, symbol.Name) {
			// An entry starts with its name's offset. The list omits entry 0.
			entry := patched[table.Offset+uint64(i+1)*table.Entsize:]
			file.ByteOrder.PutUint32(entry, file.ByteOrder.Uint32(entry)+1)
		}
	}
	return patched, nil
}
