// Package version says which Kerf this is.
package version

import "runtime/debug"

// stamped is set by the Makefile and the Dockerfile.
var stamped string

// String returns the version. Without a stamp it is what Go recorded of the
// checkout, which is "(devel)" if that is nothing.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && stamped == "" {
		return info.Main.Version
	}
	return stamped
}
