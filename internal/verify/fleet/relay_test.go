package fleet

import (
	"net/http"
	"testing"
	"time"

	"torpor/internal/verify/rig"
)

func TestOnlyARequestForAHostThatIsNotAwakeMakesAWakeCall(t *testing.T) {
	c, holder := found(t, "control,worker")
	edge := c.Join("e1", "edge")
	deploy(holder)
	create(holder, ada, "--node", "c1")
	addRow(t, edge, ada, "first")

	impatient := &http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	// On a busy machine a check may time out, and then the call is made after all.
	answerCalls := holder.Failpoint("wake-call", ada)
	rig.Await(t, "an answer with no wake call", func() bool {
		return rig.Fetch(impatient, edge.Request(http.MethodGet, ada, "/ping", "")).Status == http.StatusOK
	})

	holder.Run("host", "sleep", ada)
	cold := rig.Background(func() rig.Reply { return edge.Post(ada, "/rows", "second") })
	holder.AwaitFailpoint("wake-call", ada)
	rig.Await(t, "the edge to hold the request", func() bool { return edge.Metric("torpor_requests_waiting") == 1 })
	answerCalls()
	cold().Is(t, http.StatusOK)
	hasRows(t, edge, ada, "first", "second")
}
