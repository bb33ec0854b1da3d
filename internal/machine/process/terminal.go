package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"torpor/internal/machine/sandbox"
)

// Terminal is a pseudo-terminal that only one tree can see.
type Terminal struct {
	// Master takes what is typed, and gives what is shown. Closing it hangs up.
	Master *os.File
	// device is the program's side. While it is open here, a program that closes its own does not end the output.
	device *os.File
}

// OpenTerminal makes a terminal among the sandbox's own, for the host's user.
func (t *Tree) OpenTerminal() (*Terminal, error) {
	// The turn keeps the sandbox from ending meanwhile.
	if t.takeTurn(t.stopping) != nil {
		return nil, ErrStopped
	}
	defer t.endTurn()
	if t.stopping.Err() != nil {
		return nil, ErrStopped
	}
	path := "/dev/ptmx"
	if t.box != nil {
		path = t.box.Root() + sandbox.Terminals + "/ptmx"
	}
	master, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, fmt.Errorf("open a terminal: %w", err)
	}
	terminal := &Terminal{Master: master}
	err = terminal.control(terminal.openDevice)
	if err == nil && t.rt.caps.Isolated {
		err = terminal.device.Chown(t.user())
	}
	if err == nil && t.landlock != nil {
		err = t.landlock.AllowTerminal(terminal.device)
	}
	if err != nil {
		terminal.Close()
		return nil, fmt.Errorf("prepare a terminal: %w", err)
	}
	return terminal, nil
}

func (t *Terminal) openDevice(master int) error {
	if err := unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0); err != nil {
		return err
	}
	fd, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(master), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
	if errno != 0 {
		return errno
	}
	t.device = os.NewFile(fd, "terminal")
	modes, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil {
		return err
	}
	// Without this, a backspace erases only the last byte of a character.
	modes.Iflag |= unix.IUTF8
	return unix.IoctlSetTermios(master, unix.TCSETS, modes)
}

// control calls use with the master's descriptor. Fd would be unsafe beside a Close.
func (t *Terminal) control(use func(master int) error) error {
	raw, err := t.Master.SyscallConn()
	if err != nil {
		return err
	}
	var used error
	err = raw.Control(func(fd uintptr) { used = use(int(fd)) })
	return cmp.Or(err, used)
}

// Resize sets the size. The kernel tells the foreground job.
func (t *Terminal) Resize(rows, columns uint16) error {
	return t.control(func(master int) error {
		return unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: rows, Col: columns})
	})
}

// Release lets the output end once the programs that have the terminal are gone.
func (t *Terminal) Release() { _ = t.device.Close() } // nothing is buffered

// Close hangs up. It may be repeated.
func (t *Terminal) Close() { _ = errors.Join(t.Master.Close(), t.device.Close()) } // nothing is buffered
