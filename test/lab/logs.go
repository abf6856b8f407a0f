package lab

import (
	"fmt"
	"os"
	"strings"
)

// supervisorLog names the log of the lab's first process.
const supervisorLog Component = "supervisor"

// LogDir returns the directory of the components' logs.
func (l *Lab) LogDir() string { return l.state.path(logDir) }

// LogPath returns the file that holds a component's output, across restarts.
func (l *Lab) LogPath(c Component) string { return l.state.path(logDir, string(c)+".log") }

// Log returns all that a component has printed.
func (l *Lab) Log(c Component) (string, error) {
	data, err := os.ReadFile(l.LogPath(c))
	return string(data), err
}

// LogTail returns the end of a component's log, or why it cannot be read, for
// use in a failure message.
func (l *Lab) LogTail(c Component, lines int) string {
	log, err := l.Log(c)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimRight(log, "\n"), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

func (l *Lab) withLog(c Component, err error) error {
	return fmt.Errorf("%w\n--- the end of the log of %s ---\n%s", err, c, l.LogTail(c, 20))
}
