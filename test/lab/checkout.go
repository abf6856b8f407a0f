package lab

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
)

// programsModule pins the cluster's programs. A module cannot embed another,
// so the lab reads it from the checkout.
const programsModule = "test/lab/programs"

// Checkout finds Kerf's source tree: above the running program, where that
// was compiled, or above the working directory.
func Checkout() (string, error) {
	executable, _ := os.Executable()
	_, compiled, _, _ := runtime.Caller(0)
	workDir, _ := os.Getwd()
	for _, dir := range []string{executable, compiled, workDir} {
		for ; filepath.IsAbs(dir) && dir != "/"; dir = filepath.Dir(dir) {
			if _, err := os.Stat(filepath.Join(dir, programsModule, "go.mod")); err == nil {
				return dir, nil
			}
		}
	}
	return "", errors.New("cannot find " + programsModule + ": run this from a clone of Kerf")
}
