package sandbox

import (
	"slices"
	"sync"

	seccomp "github.com/elastic/go-seccomp-bpf"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"torpor/internal/machine/vfork"
)

// capabilities are those that an image's root keeps, and only over the image's own ids. They are what entrypoints use to set up and step down.
var capabilities = []int{
	unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID, unix.CAP_KILL, unix.CAP_SETGID, unix.CAP_SETUID,
	unix.CAP_SETPCAP, unix.CAP_NET_BIND_SERVICE, unix.CAP_SYS_CHROOT, unix.CAP_AUDIT_WRITE,
}

// imageFilter refuses the calls that open much of the kernel to a user who is nobody on the machine, and that web apps do without.
var imageFilter = sync.OnceValues(func() (*unix.SockFprog, error) {
	return assemble(
		seccomp.SyscallGroup{
			Action: seccomp.ActionErrno,
			Names: []string{
				"add_key", "request_key", "keyctl", "bpf", "perf_event_open", "userfaultfd", "io_uring_setup", "unshare", "setns", "syslog",
			},
			NamesWithCondtions: []seccomp.NameWithConditions{
				{Name: "clone", Conditions: seccomp.ArgumentConditions{{Operation: seccomp.BitsSet, Value: unix.CLONE_NEWUSER}}},
			},
		},
		// A filter cannot read this call's flags. C libraries then use clone.
		seccomp.SyscallGroup{Action: seccomp.ActionErrno | seccomp.Action(unix.ENOSYS), Names: []string{"clone3"}})
})

func assemble(groups ...seccomp.SyscallGroup) (*unix.SockFprog, error) {
	policy := seccomp.Policy{DefaultAction: seccomp.ActionAllow, Syscalls: groups}
	instructions, err := policy.Assemble()
	if err != nil {
		return nil, err
	}
	raw, err := bpf.Assemble(instructions)
	if err != nil {
		return nil, err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, instruction := range raw {
		filter[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}
	return &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}, nil
}

// EnterImage has a script's process take the image's range of ids, and gives up what an image may not do.
// The process must have set no_new_privs. It has yet to choose its user. Without an image, nothing is added.
func (b *Sandbox) EnterImage(s *vfork.Script) error {
	if b.ids == nil {
		return nil
	}
	filter, err := imageFilter()
	if err != nil {
		return err
	}
	s.Call("enter the image's user namespace", unix.SYS_SETNS, vfork.Int(int(b.ids.namespace.Fd())))
	for capability := range 64 {
		if !slices.Contains(capabilities, capability) {
			// It fails for the numbers that this kernel does not have.
			s.Try(unix.SYS_PRCTL, vfork.Int(unix.PR_CAPBSET_DROP), vfork.Int(capability))
		}
	}
	s.Call("install a seccomp filter", unix.SYS_SECCOMP, vfork.Int(unix.SECCOMP_SET_MODE_FILTER), vfork.Int(0), vfork.Pointer(filter))
	return nil
}
