package build

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"strings"
	"syscall"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// check finds the mistakes that would otherwise show only at the first wake.
func (l listing) check(root *os.Root) (config.Config, error) {
	name, where := l.resolve(config.FileName)
	if where == outside {
		return config.Config{}, fault.New(fault.InvalidBuild, "%s is a symlink that leaves the build; put the file itself there", config.FileName)
	}
	if where == nowhere || !l[name].isFile() {
		return config.Config{}, fault.New(fault.InvalidBuild, "the build has no file named %s at its top", config.FileName)
	}
	cfg, err := readConfig(root)
	if err != nil {
		return config.Config{}, err
	}
	for _, command := range []struct {
		key  string
		args []string
	}{{"run", cfg.Run}, {"sidecar", cfg.Sidecar}, {"init", cfg.Init}, {"migrate", cfg.Migrate}} {
		if len(command.args) == 0 {
			continue
		}
		if err := l.checkProgram(root, command.args[0]); err != nil {
			return config.Config{}, fault.New(fault.InvalidBuild, "%s: %s: %w", config.FileName, command.key, err)
		}
	}
	return cfg, nil
}

func readConfig(root *os.Root) (config.Config, error) {
	text, err := readStart(root, config.FileName, config.MaxSize+1)
	if errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENAMETOOLONG) {
		return config.Config{}, fault.New(fault.InvalidBuild, "%s is behind too many symlinks; put the file itself there", config.FileName)
	} else if err != nil {
		return config.Config{}, err
	}
	return config.Parse(text)
}

func readStart(root *os.Root, name string, limit int64) ([]byte, error) {
	f, err := openFile(root, name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, limit))
}

const splitHint = `write each argument as its own string, like ["./program", "argument"]`

func (l listing) checkProgram(root *os.Root, program string) error {
	relative := program
	if rest, ok := strings.CutPrefix(program, "${BUILD_DIR}/"); ok {
		relative = "./" + rest
	}
	if path.IsAbs(relative) || (config.Vars{}).Expand(relative) != relative {
		// Only the node can resolve an absolute path, or one with a variable.
		return nil
	}
	if !strings.Contains(relative, "/") {
		return l.checkBareName(program)
	}
	name, where := l.resolve(relative)
	switch {
	case strings.HasPrefix(path.Clean(relative), "../"):
		return fmt.Errorf("the program %.120q is outside the build; move it into the build's folder", program)
	case where == outside:
		return nil
	case where == nowhere && strings.Contains(program, " "):
		return fmt.Errorf("the program %.120q does not exist in the build; %s", program, splitHint)
	case where == nowhere:
		return fmt.Errorf("the program %.120q does not exist in the build; build it first, or correct the path", program)
	case !l[name].isFile():
		return fmt.Errorf("the program %.120q is a folder; name the file to run", program)
	case l[name].kind != executable:
		return fmt.Errorf("the program %.120q is not executable; run chmod +x on it", program)
	}
	start, err := readStart(root, name, 512)
	if err != nil {
		return err
	}
	line, _, _ := bytes.Cut(start, []byte("\n"))
	for _, marked := range []string{"\ufeff#!", "\xff\xfe#\x00!", "\xfe\xff\x00#\x00!"} {
		if bytes.HasPrefix(line, []byte(marked)) {
			return fmt.Errorf("the script %.120q has a byte-order mark before its #! line, so Linux cannot run it; save it as UTF-8 without one", program)
		}
	}
	if bytes.HasPrefix(line, []byte("#!")) && bytes.Contains(line, []byte("\r")) {
		return fmt.Errorf("the script %.120q has Windows line endings (CRLF), so Linux cannot run it; save it with LF, or run dos2unix on it", program)
	}
	return nil
}

// checkBareName accepts an unknown name, because the node's PATH may have it.
func (l listing) checkBareName(program string) error {
	if _, err := exec.LookPath(program); err == nil {
		return nil
	}
	if e, ok := l[program]; ok && e.kind != folder {
		return fmt.Errorf("the program %.120q is not on PATH; to run the one in the build, write %.120q", program, "./"+program)
	}
	if strings.Contains(program, " ") {
		return errors.New("the program's name has a space in it; " + splitHint)
	}
	return nil
}
