package rig

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// Terminal is a program in a terminal window of 24 rows and 80 columns.
type Terminal struct {
	*Process
	window, device *os.File
	screen         Output
	// seen is how much of the screen Expect has gone through.
	seen   int
	before unix.Termios
}

// InTerminal starts a torpor command against the node, as a user would at a terminal.
func (n *Node) InTerminal(args ...string) *Terminal {
	n.t.Helper()
	window, device, err := pty.Open()
	Must(n.t, err)
	n.t.Cleanup(func() { _, _ = device.Close(), window.Close() })
	w := &Terminal{Process: &Process{t: n.t}, window: window, device: device}
	w.Resize(24, 80)
	w.before = w.modes()
	go func() { _, _ = io.Copy(&w.screen, window) }() // it ends with the test
	cmd := exec.Command(n.opts.Binary, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(n.ClientEnv(), "TERM=vt220"), device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	w.Process = Spawn(n.t, cmd)
	return w
}

// Shell starts sh in a host, and returns once that shows its prompt, which is "ready> ".
func (n *Node) Shell(host string) *Terminal {
	n.t.Helper()
	return n.InTerminal("exec", "-it", host, "--", "env", "PS1=ready> ", "sh").Expect("ready> ")
}

// Type presses keys.
func (w *Terminal) Type(keys string) *Terminal {
	w.t.Helper()
	_, err := w.window.WriteString(keys)
	Must(w.t, err)
	return w
}

// Resize changes the window's size.
func (w *Terminal) Resize(rows, columns uint16) {
	w.t.Helper()
	Must(w.t, pty.Setsize(w.device, &pty.Winsize{Rows: rows, Cols: columns}))
}

// Expect waits for each text in turn, after whatever was expected before.
func (w *Terminal) Expect(texts ...string) *Terminal {
	w.t.Helper()
	for _, text := range texts {
		if !eventually(func() bool { return strings.Contains(w.screen.String()[w.seen:], text) }) {
			w.t.Fatalf("waited %s for %q after byte %d of the screen:\n%q", Timeout, text, w.seen, w.screen.String())
		}
		w.seen += strings.Index(w.screen.String()[w.seen:], text) + len(text)
	}
	return w
}

// Raw reports whether the terminal's modes differ from those at the start.
func (w *Terminal) Raw() bool { return w.modes() != w.before }

func (w *Terminal) modes() unix.Termios {
	modes, err := unix.IoctlGetTermios(int(w.device.Fd()), unix.TCGETS)
	Must(w.t, err)
	return *modes
}

// Exits waits for the program's end, and checks its status and that it has restored the terminal.
func (w *Terminal) Exits(code int) *Terminal {
	w.t.Helper()
	if got := w.Wait(); got != code || w.Raw() {
		w.t.Fatalf("exit status %d, want %d; the terminal is raw: %t; the screen:\n%q", got, code, w.Raw(), w.screen.String())
	}
	return w
}
