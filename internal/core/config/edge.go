package config

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/pelletier/go-toml/v2/unstable"

	"torpor/internal/core/text"
)

const (
	// MaxPage is small because an app's pages are in the replicated state, where every edge can read them.
	MaxPage = 32 << 10
	// Every request is tried against each prefix and each denied pattern.
	maxStaticFolders = 64
	maxDenied        = 256
)

// Static is one line of the [static] table.
type Static struct {
	// Prefix is a clean, decoded URL path.
	Prefix string
	// Folder is a clean path: in the build, or if absolute, in its image.
	Folder string
}

// Edge is the [edge] table.
type Edge struct {
	// Deny has patterns of decoded paths.
	Deny []string
}

// Pages is the [pages] table.
type Pages struct{ Stopped, Failed Page }

// Page is an HTML file of the build. The configuration gives File, and the build the rest.
type Page struct{ File, HTML string }

// DecodePage returns the content of an HTML file as UTF-8. The caller reads at most MaxPage+1 bytes.
func DecodePage(raw []byte) (string, error) {
	html := text.Decode(raw)
	switch {
	case len(raw) > MaxPage || len(html) > MaxPage:
		return "", fmt.Errorf("is larger than the fixed limit of %d KiB", MaxPage>>10)
	case !utf8.ValidString(html) || strings.Contains(html, "\x00"):
		return "", errors.New("is not UTF-8 text")
	case strings.TrimSpace(html) == "":
		return "", errors.New("is empty")
	}
	return html, nil
}

// static returns the folders with the longest prefix first.
func (d *decoder) static(v *value) (folders []Static) {
	if !d.is(v, unstable.Table, "a [static] table") {
		return nil
	}
	if len(v.items) > maxStaticFolders {
		d.fail(v, "the table has more than the fixed limit of %d folders", maxStaticFolders)
		return nil
	}
	for _, entry := range v.items {
		if v.header && slices.Contains(keys[""], entry.key) {
			d.unknown(v, entry)
		}
		prefix, err := decodePath(entry.key)
		d.check(entry, err)
		if strings.Contains(prefix, "*") {
			d.fail(entry, `a prefix is no pattern; write one like "/assets"`)
		}
		if slices.ContainsFunc(folders, func(other Static) bool { return other.Prefix == prefix }) {
			d.fail(entry, "the prefix %.80q is given twice", prefix)
		}
		if d.is(entry, unstable.String, `a folder in quotes, like "public/assets"`) {
			d.check(entry, checkBuildPath(entry.text))
			folders = append(folders, Static{Prefix: prefix, Folder: cleanPlace(entry.text)})
		}
	}
	slices.SortFunc(folders, func(a, b Static) int {
		return cmp.Or(len(b.Prefix)-len(a.Prefix), strings.Compare(a.Prefix, b.Prefix))
	})
	return folders
}

func (d *decoder) denied(v *value) []string {
	patterns := d.list(v, `["/**/*.php", "/.git/**"]`, func(written string) error {
		pattern, err := decodePath(written)
		if err != nil {
			return err
		}
		if !doublestar.ValidatePattern(pattern) {
			return fmt.Errorf(`%.80q is not a valid pattern; write one like "/**/*.php" or "/.git/**"`, written)
		}
		return checkCombinations(pattern)
	})
	if len(patterns) > maxDenied {
		d.fail(v, "the list has more than the fixed limit of %d patterns", maxDenied)
	}
	for i, written := range patterns {
		patterns[i], _ = decodePath(written) // the list has checked it
	}
	return patterns
}

func (d *decoder) page(v *value) Page {
	if !d.is(v, unstable.String, `a file of the build in quotes, like "public/503.html"`) {
		return Page{}
	}
	d.check(v, checkBuildPath(v.text))
	return Page{File: cleanPlace(v.text)}
}

func (d *decoder) healthText(v *value) string {
	if !d.is(v, unstable.String, `a text in quotes, like "ready"`) {
		return ""
	}
	if v.text == "" {
		d.fail(v, "the text is empty, so every answer would contain it")
	}
	return v.text
}

// decodePath returns a URL path in the form in which requests are matched.
func decodePath(written string) (string, error) {
	if err := checkQuietPath(written); err != nil {
		return "", err
	}
	decoded, err := url.PathUnescape(written)
	if err != nil || !utf8.ValidString(decoded) {
		return "", fmt.Errorf("%.80q is not percent-encoded UTF-8", written)
	}
	return path.Clean(decoded), nil
}

func checkBuildPath(written string) error {
	place := cleanPlace(written)
	switch {
	case strings.TrimSpace(written) == "":
		return errors.New("the path is empty")
	case len(place) > maxPlaceBytes:
		return fmt.Errorf("%.80q is longer than the fixed limit of %d bytes", written, maxPlaceBytes)
	case Within(place, "~"), Within(place, "${DATA_DIR}"):
		return fmt.Errorf("%.80q is the host's data, and the edge serves only files of the build", written)
	case strings.Contains(place, "${"), strings.ContainsAny(place, `*?\`):
		return fmt.Errorf(`%.80q must be one path, with forward slashes and no pattern or variable`, written)
	case Within(place, ".."):
		return fmt.Errorf("%.80q is outside the build", written)
	case place == "/":
		return errors.New(`"/" is the whole image; name a path in it`)
	}
	return nil
}
