// Command kerf-cdi-hook applies the limits of a GPU to a container. Only the container runtime runs it.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/kerf-dra/kerf/internal/backend/nvidia/hook"
	"github.com/kerf-dra/kerf/internal/version"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: "+hook.Name+" LIMITS <STATE, as in the CDI files that Kerf writes")
		os.Exit(2)
	}
	if os.Args[1] == "--version" {
		fmt.Println(hook.Name, "version", version.String())
		return
	}
	if err := hook.Run(context.Background(), os.Args[1], os.Stdin, "/proc"); err != nil {
		fmt.Fprintln(os.Stderr, hook.Name+":", err)
		os.Exit(1)
	}
}
