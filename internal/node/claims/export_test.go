package claims

import "github.com/kerf-dra/kerf/internal/node/claims/journal"

// InterceptPuts has check see each record before it is stored. An error fails the write.
func (m *Manager) InterceptPuts(check func(journal.Record) error) {
	m.journal = interceptedStore{recordStore: m.journal, check: check}
}

type interceptedStore struct {
	recordStore
	check func(journal.Record) error
}

func (s interceptedStore) Put(record journal.Record) error {
	if err := s.check(record); err != nil {
		return err
	}
	return s.recordStore.Put(record)
}
