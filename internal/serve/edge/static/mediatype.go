package static

import (
	"mime"
	"net/http"
	"path"
	"strings"
)

// webTypes has the types that Go knows only from a table of the machine, which a node may lack.
var webTypes = map[string]string{
	".map": "application/json", ".webmanifest": "application/manifest+json", ".md": "text/markdown; charset=utf-8",
	".woff": "font/woff", ".woff2": "font/woff2", ".ttf": "font/ttf", ".otf": "font/otf",
}

func typeOf(name string, from source) (string, error) {
	ending := strings.ToLower(path.Ext(name))
	if known := webTypes[ending]; known != "" {
		return known, nil
	}
	if known := mime.TypeByExtension(ending); known != "" {
		return known, nil
	}
	start, err := from.readStart(sniffed)
	return http.DetectContentType(start), err
}

func compresses(mediaType string) bool {
	name, _, _ := strings.Cut(mediaType, ";")
	switch name {
	case "application/wasm", "font/ttf", "font/otf", "image/vnd.microsoft.icon":
		return true
	}
	return strings.HasPrefix(name, "text/") || strings.HasSuffix(name, "json") || strings.HasSuffix(name, "xml") || strings.HasSuffix(name, "javascript")
}
