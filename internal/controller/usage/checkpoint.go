package usage

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/kerf-dra/kerf/api/v1alpha1"
	"github.com/kerf-dra/kerf/internal/cluster/usage"
)

// mostHeldBytes bounds the checkpoint. A claim takes 8 bytes, and each different charge about 250.
const mostHeldBytes = 512 << 10

// claimID is short, since the checkpoint has one for each allocated claim. It comes from the name, by which pods refer to claims.
type claimID [6]byte

// salt keeps tenants from finding two names with the same claimID, of which one would end the other's holding.
type salt string

func (s salt) id(namespace, name string) claimID {
	sum := sha256.Sum256([]byte(string(s) + namespace + "/" + name))
	return claimID(sum[:len(claimID{})])
}

func (l *ledger) idOf(claim *claimState) claimID { return l.salt.id(claim.namespace, claim.name) }

// checkpoint returns what a restart needs. If not all allocated claims fit, it keeps the largest groups of them.
func (l *ledger) checkpoint() *v1alpha1.UsageCheckpoint {
	groups := map[string]*v1alpha1.HeldClaims{}
	for id, h := range l.held {
		key := fmt.Sprint(*h.charge) // fmt sorts maps
		if groups[key] == nil {
			groups[key] = &v1alpha1.HeldClaims{UsageCharge: *h.charge}
		}
		groups[key].Claims = append(groups[key].Claims, id[:]...)
	}
	largestFirst := func(a, b *v1alpha1.HeldClaims) int { return cmp.Compare(len(b.Claims), len(a.Claims)) }

	checkpoint := &v1alpha1.UsageCheckpoint{ClaimsVersion: l.claimsVersion, PodsVersion: l.podsVersion, Salt: string(l.salt)}
	room := mostHeldBytes
	for _, group := range slices.SortedFunc(maps.Values(groups), largestFirst) {
		if size := usage.EncodedSize(group) + len(","); size <= room {
			checkpoint.Held, room = append(checkpoint.Held, *group), room-size
		} else {
			checkpoint.Partial = true
		}
	}
	return checkpoint
}

// restore takes over a checkpoint's claims.
func (l *ledger) restore(checkpoint *v1alpha1.UsageCheckpoint) {
	l.salt = cmp.Or(salt(checkpoint.Salt), l.salt)
	for i := range checkpoint.Held {
		group := &checkpoint.Held[i]
		for id := range slices.Chunk(group.Claims, len(claimID{})) {
			if len(id) == len(claimID{}) {
				l.held[claimID(id)] = &holding{charge: &group.UsageCharge, since: l.record.Day.Until.Time}
			}
		}
	}
}
