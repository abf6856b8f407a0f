package layouts

import (
	"testing"

	"github.com/kerf-dra/kerf/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }
