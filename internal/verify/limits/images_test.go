package limits

import (
	"bytes"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"torpor/internal/verify/images"
	"torpor/internal/verify/rig"
)

func TestBadImagesAreRefusedUnderTheCapAndChangeNothing(t *testing.T) {
	rig.NeedRoot(t, "only root runs images")
	n, registry := start(t, "--max-build-size=8MiB", "--max-build-files=500"), images.Serve(t)
	if reply := n.Call(http.MethodGet, "/v1/build-target?image", ""); strings.Contains(reply.Body, "cannot run images") {
		t.Skip(reply.Body)
	}
	push := func(tag string, layer images.Layer) string {
		return registry.Push("wiki:"+tag, images.Image{Cmd: []string{"/app"}, Ports: []string{"80/tcp"}, Layers: []images.Layer{layer}})
	}
	refused := func(dockerConfig, ref, mention string) {
		t.Helper()
		// The rig gives the command the node's own program, which enters the cap.
		rig.Contains(t, n.TryWith([]string{"DOCKER_CONFIG=" + dockerConfig}, "deploy", "--image", ref, "--app", "wiki", "--host", ada).Exits(t, 1).Stderr, mention)
	}
	var many images.Layer
	for i := range 2000 {
		many = append(many, images.File{Name: fmt.Sprint(i)})
	}
	good := push("good", images.Layer{{Name: "app", Text: "program"}})
	refused(registry.ConfigWith("wrong"), good, "refused the login")
	for mention, ref := range map[string]string{
		"--max-build-size":  push("large", images.Layer{{Name: "zeros", Text: string(make([]byte, 9<<20))}}),
		"--max-build-files": push("many", many),
		"escapes the image": push("escaping", images.Layer{{Name: "../../etc/passwd"}}),
		"for linux/s390x":   registry.Push("wiki:elsewhere", images.Image{Architecture: "s390x"}),
	} {
		refused(registry.DockerConfig, ref, mention)
	}
	for mention, change := range map[string]func([]byte) []byte{
		"cut short": func(layer []byte) []byte { return layer[:len(layer)/2] },
		"checksum":  func(layer []byte) []byte { return append(append(layer[:4:4], 1), layer[5:]...) },
	} {
		registry.Tamper(func(_ *http.Request, body []byte) []byte {
			if bytes.HasPrefix(body, []byte{0x1f, 0x8b}) {
				return change(body)
			}
			return body
		})
		refused(registry.DockerConfig, good, mention)
	}
	n.Refuses("not-found", "app", "show", "wiki")
	n.Refuses("not-found", "host", "show", ada)
	rig.Equal(t, "bytes of builds", bytesIn(t, filepath.Join(n.Data, "builds")), 0)
}
