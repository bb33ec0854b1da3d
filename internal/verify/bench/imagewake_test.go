//go:build bench

package bench

import (
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/images"
	"torpor/internal/verify/rig"
)

func TestAnImageWakesLittleLaterThanAFolder(t *testing.T) {
	rig.NeedRoot(t, "only a node that runs as root runs images")
	const rounds, targetMilliseconds = 300, 5
	miss := misses(t)
	app := tinyApp(t)
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	n.Deploy(app, "folder.localhost")
	layout := rig.Dir(t)
	images.Image{Layers: []images.Layer{{images.Program("app", app.Program)}}, Cmd: []string{"/app"}, Ports: []string{"8080/tcp"}}.WriteLayout(t, layout, "tiny")
	n.Run("deploy", "--image", "oci:"+layout, "--app", "image", "--host", "image.localhost")

	waking := func(kind string) *side {
		host := kind + ".localhost"
		sleep := func() { n.Call(http.MethodPost, "/v1/hosts/"+host+"/sleep", "").Is(t, http.StatusOK) }
		sleep()
		return &side{name: "wake of the " + kind, measure: func() time.Duration {
			defer sleep()
			return timeWake(t, n, host, "/", "hello")
		}}
	}
	folder, image := waking("folder"), waking("image")
	interleave(rounds, folder, image)
	report("Wake time of one program, as a folder and as an image", folder, image)
	if later := image.median() - folder.median(); later > targetMilliseconds {
		miss("the image wakes %.1f ms later; the target is %d", later, targetMilliseconds)
	}
}
