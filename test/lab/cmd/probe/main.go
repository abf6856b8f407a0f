// Command probe prints what its container was given, then sleeps until SIGTERM.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/kerf-dra/kerf/test/lab/probe"
)

func main() {
	once := flag.Bool("once", false, "exit after printing, for kubectl exec")
	quiet := flag.Bool("quiet", false, "print nothing, as a pod's sandbox")
	flag.Parse()

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	if !*quiet {
		report, err := probe.Collect()
		if err != nil {
			fmt.Fprintln(os.Stderr, "probe:", err)
			os.Exit(1)
		}
		fmt.Print(report)
	}
	if !*once {
		<-stop
	}
}
