package nvidia

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/kerf-dra/kerf/test/sim/core"
)

// layouts rearrange a new node, whose driver is laid out as Ubuntu's packages do.
var layouts = map[string]func(*mover){
	"debian":       debian,
	"talos":        func(m *mover) { talos(m, "usr/local/lib") },
	"talos-glibc":  func(m *mover) { talos(m, "usr/local/glibc/usr/lib") },
	"bottlerocket": bottlerocket,
}

// SetLayout moves the driver's files of a new node to where a distribution has them.
func SetLayout(machine *core.Machine, name string) error {
	layout, known := layouts[name]
	if !known {
		return fmt.Errorf("unknown layout %q: choose from %v", name, slices.Sorted(maps.Keys(layouts)))
	}
	m := &mover{Tree: machine.Tree(), root: machine.Root()}
	layout(m)
	if m.err != nil {
		return m.err
	}
	return m.Err()
}

// debian keeps the files in directories of their own. The usual paths lead
// there through the alternatives system, whose links are absolute.
func debian(m *mover) {
	alternative := func(link, target string) {
		choice := "etc/alternatives/nvidia--" + path.Base(link)
		m.Symlink(link, "/"+choice)
		m.Symlink(choice, "/"+target)
	}
	current := path.Join(core.LibraryDir(), "nvidia/current")
	m.moveLibraries(current)
	for _, library := range libraries {
		alternative(path.Join(core.LibraryDir(), library), path.Join(current, library))
	}
	for _, program := range programs {
		m.move(programDir+program, "usr/lib/nvidia/current/"+program)
		alternative(programDir+program, "usr/lib/nvidia/current/"+program)
	}
}

// talos has the driver as a system extension below /usr/local. Older releases
// keep the libraries beside a glibc of the extension's own.
func talos(m *mover, libraryDir string) {
	m.moveLibraries(libraryDir)
	m.Symlink(path.Join(path.Dir(libraryDir), "lib64"), "lib")
	for _, program := range programs {
		m.move(programDir+program, "usr/local/bin/"+program)
		m.Symlink(programDir+program, "/usr/local/bin/"+program)
	}
	m.move("lib/firmware", "usr/lib/firmware")
	m.Remove("lib")
	m.Symlink("lib", "usr/lib")
}

// bottlerocket has the driver outside the usual search paths, and /usr is a link.
func bottlerocket(m *mover) {
	const usr = "x86_64-bottlerocket-linux-gnu/sys-root/usr"
	m.moveLibraries("usr/lib/nvidia/tesla")
	for _, program := range programs {
		m.move(programDir+program, "usr/libexec/nvidia/tesla/bin/"+program)
	}
	m.move("lib/firmware", "usr/lib/firmware")
	m.Remove("lib")
	m.move("usr", usr)
	m.Symlink("usr", "./"+usr)
	m.Symlink("lib", "./"+usr+"/lib")
	m.Symlink("lib64", "./"+usr+"/lib")
}

// mover is a Tree that can also rename. It keeps the first failure of that.
type mover struct {
	*core.Tree
	root string
	err  error
}

func (m *mover) move(from, to string) {
	m.Dir(path.Dir(to))
	if m.err == nil {
		m.err = os.Rename(filepath.Join(m.root, from), filepath.Join(m.root, to))
	}
}

func (m *mover) moveLibraries(dir string) {
	entries, err := os.ReadDir(filepath.Join(m.root, core.LibraryDir()))
	if err != nil {
		m.err = err
	}
	for _, entry := range entries {
		m.move(path.Join(core.LibraryDir(), entry.Name()), path.Join(dir, entry.Name()))
	}
}
