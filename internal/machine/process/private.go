package process

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	securejoin "github.com/cyphar/filepath-securejoin"

	"torpor/internal/core/config"
	"torpor/internal/machine/places"
)

// private returns what is hidden from hosts because they have the daemon's user.
func (r *Runtime) private() places.Private {
	if r.caps.Isolated {
		return places.Private{}
	}
	var folders []string
	for _, folder := range r.opts.PrivateFolders {
		folder, err := filepath.EvalSymlinks(folder)
		if err == nil && canBeHidden(folder) && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	private := places.Private{Folders: folders, Log: resolveLog(r.opts.PrivateLog)}
	if len(folders) > 0 {
		private.Programs = r.programs.Find(os.Getenv("PATH"), folders)
	}
	return private
}

// canBeHidden is false for the folders that all programs need. A service's user often has one of them as its home.
func canBeHidden(folder string) bool {
	shared := []string{"/", "/bin", "/sbin", "/etc", "/run", "/var", "/usr", "/usr/bin", "/usr/sbin", "/usr/local"}
	info, err := os.Stat(folder)
	if err != nil || !info.IsDir() || info.Mode()&fs.ModeSticky != 0 {
		return false
	}
	return filepath.IsAbs(folder) && !slices.Contains(shared, folder) && config.CheckMountable(folder) == nil
}

// resolveLog returns "" for a log that is not in a folder, such as a terminal or a descriptor's pipe.
func resolveLog(log string) string {
	if log == "" {
		return ""
	}
	log, err := filepath.Abs(log)
	if err == nil {
		// The file is missing in the middle of a rotation.
		log, err = securejoin.SecureJoin("/", log)
	}
	if err != nil || config.Within(log, "/proc") {
		return ""
	}
	if info, err := os.Stat(log); err == nil && info.Mode()&fs.ModeDevice != 0 {
		return ""
	}
	if _, err := os.Stat(filepath.Dir(log)); err != nil {
		return ""
	}
	return log
}
