package build

import (
	"bytes"
	"errors"
	"fmt"
	"os/exec"
	"path"
	"strings"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
)

// describeBuild checks a complete build.
func (m *Manifest) describeBuild(id string, open opener) (Info, error) {
	cfg, err := m.checkFolder(open, nil)
	switch {
	case err != nil:
	case cfg.HasImage() && m.Image == nil:
		err = fault.New(fault.InvalidBuild, "%s names an image, and the build has none; send it with: torpor deploy", config.FileName)
	case !cfg.HasImage() && m.Image != nil:
		err = fault.New(fault.InvalidBuild, "the build has an image, and %s names none", config.FileName)
	case m.Image != nil:
		err = m.Image.configure(&cfg, open)
	}
	if err == nil {
		err = m.configureEdge(&cfg, open)
	}
	files, bytes := m.Totals()
	return Info{ID: id, Config: cfg, Files: files, Bytes: bytes}, err
}

// checkFolder finds the mistakes that would otherwise show only at the first wake.
func (m *Manifest) checkFolder(open opener, leftOut []LeftOut) (config.Config, error) {
	cfg, err := m.readConfig(open)
	if err != nil {
		return config.Config{}, err
	}
	type keyed struct {
		key  string
		args []string
	}
	commands := []keyed{{"run", cfg.Run}, {"sidecar", cfg.Sidecar}, {"init", cfg.Init}, {"migrate", cfg.Migrate}}
	for _, schedule := range cfg.Schedules {
		commands = append(commands, keyed{"schedule.run", schedule.Run})
	}
	for _, command := range commands {
		// In an image, only a path that begins with the build's folder leads there.
		if len(command.args) == 0 || cfg.HasImage() && !strings.HasPrefix(command.args[0], "${BUILD_DIR}/") {
			continue
		}
		if err := m.Files.checkProgram(open, command.args[0], leftOut); err != nil {
			return config.Config{}, fault.New(fault.InvalidBuild, "%s: %s: %w", config.FileName, command.key, err)
		}
	}
	return cfg, nil
}

func (m *Manifest) readConfig(open opener) (config.Config, error) {
	name, where := m.Files.resolve(config.FileName)
	if where == outside {
		return config.Config{}, fault.New(fault.InvalidBuild, "%s is a symlink that leaves the build; put the file itself there", config.FileName)
	}
	if where == nowhere || !m.Files[name].isFile() {
		return config.Config{}, fault.New(fault.InvalidBuild, "the build has no file named %s at its top", config.FileName)
	}
	text, err := open.readStart(location{name: name}, config.MaxSize+1)
	if err != nil {
		return config.Config{}, err
	}
	return config.ParseWith(text, m.Overrides)
}

const splitHint = `write each argument as its own string, like ["./program", "argument"]`

func (l Listing) checkProgram(open opener, program string, leftOut []LeftOut) error {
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
	for _, left := range leftOut {
		if config.Within(path.Clean(relative), left.Path) && left.Rule != ByDefault {
			return fmt.Errorf("the program %.120q is left out by %s; give the folder a %s that keeps it", program, left.Rule, ignoreFile)
		}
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
	case l[name].Kind != Executable:
		return fmt.Errorf("the program %.120q is not executable; run chmod +x on it", program)
	}
	start, err := open.readStart(location{name: name}, 512)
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
func (l Listing) checkBareName(program string) error {
	if _, err := exec.LookPath(program); err == nil {
		return nil
	}
	if e, ok := l[program]; ok && e.Kind != Folder {
		return fmt.Errorf("the program %.120q is not on PATH; to run the one in the build, write %.120q", program, "./"+program)
	}
	if strings.Contains(program, " ") {
		return errors.New("the program's name has a space in it; " + splitHint)
	}
	return nil
}
