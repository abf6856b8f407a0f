// Command mpscontrol is the simulator's nvidia-cuda-mps-control. It serves the
// node in whose root it lies. The rules are in package mps.
package main

import (
	"bufio"
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kerf-dra/kerf/test/sim/core"
	"github.com/kerf-dra/kerf/test/sim/cuda"
	"github.com/kerf-dra/kerf/test/sim/mps"
)

var (
	background = flag.Bool("d", false, "start the daemon in the background")
	foreground = flag.Bool("f", false, "run the daemon in the foreground")
	multiUser  = flag.Bool("M", false, "let one server take the clients of all users")
)

// started is the daemon's first line of output, once it listens.
const started = "The MPS control daemon has started.\n"

func main() {
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "nvidia-cuda-mps-control:", err)
		os.Exit(1)
	}
}

func run() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	machine, err := core.Locate(self)
	switch {
	case err != nil:
		return err
	case flag.NArg() > 0:
		return errors.New("commands go on standard input: version 3 of MPS is not simulated")
	case *background:
		return spawn(self)
	case *foreground:
		return serve(machine)
	}
	return sendCommands(cuda.ControlSocket(machine, os.LookupEnv))
}

// spawn returns once a daemon of its own listens.
func spawn(self string) error {
	daemon := exec.Command(self, "-f", fmt.Sprint("-M=", *multiUser))
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	output, err := daemon.StdoutPipe()
	if err != nil {
		return err
	}
	daemon.Stderr = daemon.Stdout
	if err := daemon.Start(); err != nil {
		return err
	}
	if line, err := bufio.NewReader(output).ReadString('\n'); line != started {
		return errors.Join(fmt.Errorf("the daemon did not start: %s", strings.TrimSpace(line)), err)
	}
	return nil
}

func serve(machine *core.Machine) error {
	// Like NVIDIA's daemon, this one keeps no log if the directory is missing.
	logger := log.New(io.Discard, "", log.LstdFlags)
	dir := cmp.Or(os.Getenv("CUDA_MPS_LOG_DIRECTORY"), filepath.Join(machine.Root(), "var/log/nvidia-mps"))
	if file, err := os.OpenFile(filepath.Join(dir, "control.log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
		logger.SetOutput(file)
	}
	daemon, err := mps.Listen(mps.Options{Machine: machine, Env: os.LookupEnv, MultiUser: *multiUser, Log: logger})
	if err != nil {
		return err
	}
	fmt.Print(started)
	return daemon.Serve()
}

func sendCommands(socket string) error {
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if strings.TrimSpace(lines.Text()) == "" {
			continue
		}
		output, err := mps.Send(socket, lines.Text())
		if err != nil {
			return err
		}
		fmt.Print(output)
	}
	return lines.Err()
}
