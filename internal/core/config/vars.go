package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Vars are the values that a wake puts in place of ${NAME}.
type Vars struct{ Port, Socket, DataDir, BuildDir, Host string }

var (
	variables = []string{"PORT", "SOCKET", "DATA_DIR", "BUILD_DIR", "HOST"}
	reference = regexp.MustCompile(`\$\{(\w+)\}`)
	envName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
	// shellAssignment matches "name=" and "for name in".
	shellAssignment = regexp.MustCompile(`(?:^|[\s;(&|])(\w+)(?:=|\s+in\b)`)
	// reserved are the names that the node sets and [env] may not.
	reserved = []string{
		"PORT", "SOCKET", "DATA_DIR", "BUILD_DIR", "TORPOR_HOST", "TORPOR_BUILD", "TORPOR_BUSY",
		"LISTEN_FDS", "LISTEN_PID", "LISTEN_FDNAMES",
	}
)

// CheckVariable refuses a variable that an operator may not give an app. It never quotes the value.
func CheckVariable(name, value string) error {
	switch {
	case !envName.MatchString(name):
		return errors.New("a variable's name has letters, digits and underscores, and no digit first")
	case slices.Contains(reserved, name):
		return fmt.Errorf("%s is set by Torpor itself", name)
	case strings.ContainsRune(value, 0):
		return fmt.Errorf("the value of %s has a NUL byte, which no environment can contain", name)
	}
	return nil
}

// Expand replaces the five ${NAME} forms, and does not expand their values again. Every other dollar sign
// is left for a shell.
func (v Vars) Expand(s string) string {
	if !strings.Contains(s, "${") {
		return s
	}
	return reference.ReplaceAllStringFunc(s, func(ref string) string {
		switch ref {
		case "${PORT}":
			return v.Port
		case "${SOCKET}":
			return v.Socket
		case "${DATA_DIR}":
			return v.DataDir
		case "${BUILD_DIR}":
			return v.BuildDir
		case "${HOST}":
			return v.Host
		}
		return ref
	})
}

// checkSpelling refuses ${port} and ${DATADIR}, unless they can be a shell's own variable.
func checkSpelling(s string, env map[string]string) error {
	squash := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "_", "")) }
	assigned := map[string]bool{}
	for _, match := range shellAssignment.FindAllStringSubmatch(s, -1) {
		assigned[match[1]] = true
	}
	for _, match := range reference.FindAllStringSubmatch(s, -1) {
		name := match[1]
		if _, set := env[name]; set || assigned[name] || slices.Contains(variables, name) {
			continue
		}
		for _, ours := range variables {
			if squash(name) == squash(ours) {
				return fmt.Errorf("unknown variable ${%.80s}; did you mean ${%s}?", name, ours)
			}
		}
	}
	return nil
}

// checkListen refuses the variable that a listen mode leaves empty.
func checkListen(s string, listen Listen) error {
	switch {
	case listen != ListenUnix && strings.Contains(s, "${SOCKET}"):
		return fmt.Errorf(`${SOCKET} needs listen = "unix", but listen is %q`, listen)
	case listen == ListenUnix && strings.Contains(s, "${PORT}"):
		return fmt.Errorf("${PORT} has no value with listen = %q; use ${SOCKET}", listen)
	}
	return nil
}
