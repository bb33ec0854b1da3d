//go:build guest

// Package guest runs tests in an emulated Debian machine with no network. There they have systemd
// and every cgroup v2 controller, and may use up the memory, fill the disk, swap, and lose power.
package guest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

const (
	// BootFlag is on the guest's kernel command line, so that tests which would harm another machine can refuse to run there.
	BootFlag = "torpor_guest"
	// SpareDisk is the guest's name for the disk that Options.SpareMiB asks for.
	SpareDisk = "/dev/vdc"
	// Failpoints is the guest's folder for the files that switch failpoints on.
	Failpoints = "/run/failpoints"
	// endMark comes before the exit status of a command.
	endMark = "guest: exit status "
	// silenceTimeout is how long a guest may print nothing.
	silenceTimeout = 10 * time.Minute
)

// Options describe a guest.
type Options struct {
	Payload
	Cores, MemoryMiB int
	// SpareMiB is the size of an empty disk, as for swap. Zero gives none.
	SpareMiB int
}

// Machine is one guest, through any number of boots. Its disks last as long as the test.
type Machine struct {
	opts      Options
	base, dir string
	qemu      *exec.Cmd // nil while the power is off
	commands  io.Writer
	serial    *os.File
	lines     *bufio.Reader
}

// Start boots a new guest, and installs the .deb in it.
func Start(t testing.TB, opts Options) *Machine {
	t.Helper()
	m := &Machine{opts: opts, base: base(t), dir: t.TempDir()}
	opts.write(t, m.file("payload"))
	run(t, "cp", "--sparse=always", filepath.Join(m.base, "disk"), m.file("root"))
	run(t, "truncate", fmt.Sprintf("--size=%dM", opts.SpareMiB), m.file("spare"))
	t.Cleanup(func() {
		m.CutPower(t)
		if t.Failed() {
			t.Logf("the end of the guest's console:\n%s", rig.Exec(nil, "tail", "-n", "60", m.file("console")).Text())
		}
	})
	m.Boot(t)
	m.Run(t, "dpkg --install torpor_*.deb >/dev/null && sync")
	return m
}

func (m *Machine) file(name string) string { return filepath.Join(m.dir, name) }

func (m *Machine) arguments() []string {
	args := []string{
		"-accel", "tcg", "-cpu", "max", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
		"-smp", fmt.Sprint(m.opts.Cores), "-m", fmt.Sprint(m.opts.MemoryMiB),
		"-kernel", filepath.Join(m.base, "kernel"), "-initrd", filepath.Join(m.base, "initrd"),
		// The emulator can stall for longer than the kernel's check of its timer allows.
		"-append", "root=/dev/vda rw console=ttyS0 quiet panic=-1 no_timer_check mitigations=off " + BootFlag,
		"-serial", "file:" + m.file("console"), "-serial", "stdio",
	}
	disks := []string{"root", "payload"}
	if m.opts.SpareMiB > 0 {
		disks = append(disks, "spare")
	}
	for _, disk := range disks {
		// This machine keeps its power, so the guest's flushes need not reach its disk.
		args = append(args, "-drive", "if=virtio,format=raw,cache=unsafe,file="+m.file(disk))
	}
	return args
}

// Boot starts a guest whose power is off, and waits until it takes commands.
func (m *Machine) Boot(t testing.TB) {
	t.Helper()
	serial, output, err := os.Pipe()
	rig.Must(t, err)
	qemu := exec.Command("qemu-system-x86_64", m.arguments()...)
	qemu.Stdout, qemu.Stderr = output, output
	qemu.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	m.commands, err = qemu.StdinPipe()
	rig.Must(t, err)
	rig.Must(t, qemu.Start())
	m.qemu, m.serial, m.lines = qemu, serial, bufio.NewReader(serial)
	rig.Must(t, output.Close())
	m.finish(t, "the boot")
}

// CutPower kills the emulator, so the guest loses all that it has not written to its disks.
// It returns what the guest had printed and ReadLine had not yet returned.
func (m *Machine) CutPower(t testing.TB) (unread string) {
	t.Helper()
	if m.qemu == nil {
		return ""
	}
	rig.Must(t, m.qemu.Process.Kill())
	_ = m.qemu.Wait() // it reports the kill
	m.qemu = nil
	rig.Must(t, m.serial.SetReadDeadline(time.Time{}))
	rest, err := io.ReadAll(m.lines)
	rig.Must(t, err)
	rig.Must(t, m.serial.Close())
	return string(rest)
}

// Begin starts one line of shell in /payload, as root.
func (m *Machine) Begin(t testing.TB, command string) {
	t.Helper()
	_, err := fmt.Fprintln(m.commands, command)
	rig.Must(t, err)
}

// ReadLine returns the next line that the command prints. At the command's end, it returns the exit status instead.
func (m *Machine) ReadLine(t testing.TB) (line string, ended bool) {
	t.Helper()
	rig.Must(t, m.serial.SetReadDeadline(time.Now().Add(silenceTimeout)))
	line, err := m.lines.ReadString('\n')
	if err != nil {
		t.Fatalf("read the guest's serial port: %v", err)
	}
	line = strings.TrimSuffix(line, "\n")
	_, status, ended := strings.Cut(line, endMark)
	if ended {
		return status, true
	}
	return line, false
}

// Run runs one line of shell that must succeed. It logs the output as it comes, and returns it.
func (m *Machine) Run(t testing.TB, command string) string {
	t.Helper()
	m.Begin(t, command)
	return m.finish(t, command)
}

func (m *Machine) finish(t testing.TB, what string) string {
	t.Helper()
	var output strings.Builder
	for {
		line, ended := m.ReadLine(t)
		if ended {
			rig.Equal(t, "the exit status of "+what, line, "0")
			return output.String()
		}
		_, _ = fmt.Fprintln(t.Output(), "|", line)
		fmt.Fprintln(&output, line)
	}
}

// Test runs the tests of a program in the payload whose names match pattern. They must pass, and there must be one.
func (m *Machine) Test(t testing.TB, program, pattern string) {
	t.Helper()
	rig.Contains(t, m.Run(t, fmt.Sprintf("./%s -test.v -test.run='%s'", program, pattern)), "--- PASS")
}
