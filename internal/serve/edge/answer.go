package edge

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"torpor/internal/network/admission"
	"torpor/internal/network/upstream"
)

// statusClientGone appears only in metrics and the access log; it is the number that nginx uses.
const statusClientGone = 499

const plainText = "text/plain; charset=utf-8"

var explanations = map[string]string{
	admission.ReasonHostFull:        "Too many requests are waiting for this host (limit: --max-waiting-per-host).",
	admission.ReasonNodeFull:        "Too many requests are waiting on this node (limit: --max-waiting).",
	admission.ReasonHoldTimeout:     "This host did not become ready in time (limit: --max-hold).",
	admission.ReasonHostConnections: "This host has too many requests and streams in progress (limit: --max-connections-per-host).",
	admission.ReasonNodeConnections: "This node has too many connections (limit: --max-connections).",
	"fenced":                        "This host is closed for maintenance.",
	"stopped":                       "This host has been stopped by its operator.",
	"deleting":                      "This host is being deleted.",
	"no-build":                      "This host's app has no build to run.",
	"wake-failed":                   "This host's app did not start.",
	"crashed":                       "This host's app has crashed.",
	"stop-unproven":                 "This host cannot start until its last process is known to be gone.",
	"too-many-awake":                "This node has no room to wake another host (limit: --max-awake, --max-memory or --max-wakes).",
	"restart-budget":                "This host is down, because its app kept failing its health check.",
	"shutting-down":                 "This node is shutting down.",
	"held-down":                     "This host has no build that it may start.",
	"no-node":                       "No node in this host's region can run it now.",
	"node-fenced":                   "This host's node has been fenced, and cannot return by itself.",
	"not-saved":                     "The result could not be saved in time (limit: --max-save-wait). The request may or may not have taken effect.",
}

// fail answers a request that has no response from the app. Details go to the
// log only, since anyone can be a client.
func (v *visit) fail(err error) {
	v.body.answerExpect(false)
	refusal, refused := errors.AsType[*admission.Refusal](err)
	switch {
	case errors.Is(err, errAnswered):
	case refused:
		v.refuse(refusal)
	case errors.Is(err, admission.ErrUnknownHost):
		v.answerPage(http.StatusNotFound, "There is no host by this name.", v.server.pages.UnknownHost, noSite)
	case errors.Is(err, admission.ErrDenied):
		v.answerPage(http.StatusNotFound, "Not found.", "", noPage)
	case errors.Is(err, admission.ErrQuiet):
		v.answer(http.StatusOK, "asleep")
	case v.client.hasStalled():
		v.answer(http.StatusRequestTimeout, stalledUpload)
	case v.r.Context().Err() != nil:
		// Returning would send an empty 200 to a client that is still reading.
		v.status = statusClientGone
		panic(http.ErrAbortHandler)
	case errors.Is(err, upstream.ErrRequestBody):
		v.answer(http.StatusBadRequest, "The request's body is malformed or incomplete.")
	default:
		v.server.log.warn("the app gave no response", v.request.Host, err)
		v.answerPage(http.StatusBadGateway, "The app gave no valid response. The request may or may not have taken effect.", "", unconfirmed)
	}
}

func (v *visit) refuse(refusal *admission.Refusal) {
	v.server.metrics.refusals.WithLabelValues(refusal.Reason).Inc()
	if refusal.Reason == admission.ReasonHoldTimeout {
		v.waited, v.held = true, time.Since(v.request.Arrived)
	}
	seconds := max(1, (refusal.RetryAfter+time.Second-1)/time.Second)
	h := v.w.Header()
	h.Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
	h.Set("Torpor-Reason", refusal.Reason)
	text, known := explanations[refusal.Reason]
	if !known {
		text = "This host is unavailable."
	}
	own, fallback := v.refusalPage(refusal)
	v.answerPage(http.StatusServiceUnavailable, refusal.Reason+": "+text, own, fallback)
}

func (v *visit) answer(status int, text string) { v.answerAs(status, plainText, text+"\n") }

func (v *visit) answerAs(status int, mediaType, body string) {
	h := v.w.Header()
	h.Set("Content-Type", mediaType)
	h.Set("Cache-Control", "no-store")
	v.writeHeader(status)
	_, _ = io.WriteString(v.w, body) // fails only if the client has gone
}
