package wake

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"torpor/internal/core/config"
	"torpor/internal/machine/places"
	"torpor/internal/machine/process"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// command expands args and builds the clean environment that every process of the run gets.
func (r *Run) command(args []string) process.Command {
	paths := r.tree.Paths()
	vars := config.Vars{DataDir: paths.Data, BuildDir: paths.Build, Host: r.name}
	env := map[string]string{
		"PATH": defaultPath, "LANG": "C.UTF-8", "HOME": paths.Home, "TMPDIR": paths.Tmp, "DATA_DIR": paths.Data, "BUILD_DIR": paths.Build,
	}
	if r.config.HasImage() {
		maps.Copy(env, imageEnvironment(r.config))
	} else {
		env["PATH"] = cmp.Or(os.Getenv("PATH"), defaultPath)
	}
	env["TORPOR_HOST"], env["TORPOR_BUILD"], env["TORPOR_BUSY"] = r.name, r.build, paths.Busy
	if r.config.Listen == config.ListenUnix {
		vars.Socket, env["SOCKET"] = paths.Socket, paths.Socket
	} else {
		vars.Port = strconv.Itoa(r.endpoint.Port())
		env["PORT"] = vars.Port
	}
	for name, value := range r.config.Env {
		env[name] = vars.Expand(value)
	}
	for _, v := range r.env {
		env[v.Name] = v.Value
	}

	var command process.Command
	for _, arg := range args {
		command.Args = append(command.Args, vars.Expand(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		command.Env = append(command.Env, name+"="+env[name])
	}
	return command
}

// imageEnvironment returns the image's own variables. Its user's home is HOME only if that is saved.
func imageEnvironment(c config.Config) map[string]string {
	env := map[string]string{}
	if slices.ContainsFunc(places.SavedPlaces(c), func(saved string) bool { return c.Image.Home != "" && config.Within(c.Image.Home, saved) }) {
		env["HOME"] = c.Image.Home
	}
	for _, entry := range c.Image.Env {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

// appCommand returns the command of the app itself. An image's is not expanded, since its ${NAME}s are a shell's.
func (r *Run) appCommand() process.Command {
	command := r.command(r.config.Run)
	if len(r.config.Run) == 0 {
		command.Args = r.config.Image.Command
	}
	command.Main = true
	if r.config.Listen == config.ListenInherit {
		command.Inherit = r.endpoint
	}
	return command
}
