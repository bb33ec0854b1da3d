package places

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"torpor/internal/machine/sandbox"
)

// userName is that of a host whose id has none.
const userName = "app"

// readEtc returns a file of the machine or the image, which may have none.
func (v *viewer) readEtc(name string) string {
	resolved, _ := v.resolve("/etc/" + name)
	text, _ := os.ReadFile(filepath.Join(v.root(), resolved))
	return string(text)
}

// showEtc replaces a file in /etc. It writes only what has changed, so that most wakes write nothing.
func (v *viewer) showEtc(name, text string) error {
	source := v.scratch(etcDir, name)
	if old, err := os.ReadFile(source); err != nil || string(old) != text {
		if err := errors.Join(os.MkdirAll(filepath.Dir(source), 0o700), os.WriteFile(source, []byte(text), 0o644), os.Chmod(source, 0o644)); err != nil {
			return err
		}
	}
	return v.showResolved(sandbox.Mount{Target: "/etc/" + name, Source: source})
}

// splitEntries returns the name that a passwd or group file has for an id, and its lines for other names and ids.
func splitEntries(file string, id int) (name string, others []string) {
	name = userName
	lines := strings.FieldsFunc(file, func(r rune) bool { return r == '\n' })
	hasID := func(line string) bool {
		fields := strings.Split(line, ":")
		return len(fields) > 2 && fields[2] == strconv.Itoa(id)
	}
	if i := slices.IndexFunc(lines, hasID); i >= 0 {
		name, _, _ = strings.Cut(lines[i], ":")
	}
	return name, slices.DeleteFunc(lines, func(line string) bool { return hasID(line) || strings.HasPrefix(line, name+":") })
}

// showUser gives the app's user a name, and the saved HOME as its home. An image's own entries stay as they are.
func (v *viewer) showUser() error {
	owner := v.Owner()
	passwd, group := v.readEtc("passwd"), v.readEtc("group")
	var errs []error
	if !v.Config.HasImage() || !strings.Contains(passwd, fmt.Sprintf(":x:%d:", owner.UID)) {
		name, others := splitEntries(passwd, owner.UID)
		entry := fmt.Sprintf("%s:x:%d:%d::%s:/bin/sh", name, owner.UID, owner.GID, v.paths.Home)
		errs = append(errs, v.showEtc("passwd", strings.Join(append(others, entry, ""), "\n")))
	}
	if !strings.Contains(group, fmt.Sprintf(":x:%d:", owner.GID)) {
		name, others := splitEntries(group, owner.GID)
		errs = append(errs, v.showEtc("group", strings.Join(append(others, fmt.Sprintf("%s:x:%d:", name, owner.GID), ""), "\n")))
	}
	return errors.Join(errs...)
}

// showNames lets an image resolve names as the machine does, and its own.
func (v *viewer) showNames() error {
	hostname := v.view.Image.Hostname
	resolver, _ := os.ReadFile("/etc/resolv.conf") // a machine may have neither
	hosts, _ := os.ReadFile("/etc/hosts")
	return errors.Join(
		v.showEtc("resolv.conf", string(resolver)), v.showEtc("hostname", hostname+"\n"),
		v.showEtc("hosts", fmt.Sprintf("127.0.0.1 localhost %s\n%s", hostname, hosts)))
}
