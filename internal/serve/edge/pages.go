package edge

import (
	_ "embed"
	"fmt"
	"html"
	"net/http"
	"strings"

	"torpor/internal/core/config"
	"torpor/internal/network/admission"
	"torpor/internal/serve/edge/accept"
)

//go:embed page.html
var pageTemplate string

// Pages has the HTML that replaces the default page. The zero value has none.
type Pages struct {
	// Of returns the pages of a host's app.
	Of func(host string) config.Pages
	// UnknownHost is the page for a name that no host has.
	UnknownHost string
}

// wording is what the default page says. Visitors read it, so it names no flag, node or build.
type wording struct{ title, advice string }

var (
	noSite      = wording{"There is no site here", "Check the address for a mistake."}
	noPage      = wording{"Page not found", "Check the address for a mistake."}
	stopped     = wording{"This site is switched off", "Its operator has stopped it for now."}
	maintenance = wording{"This site is closed for maintenance", "Please try again later."}
	failed      = wording{"This site could not start", "Please try again in a moment."}
	unavailable = wording{"This site is unavailable", "Please try again in a moment."}
	unconfirmed = wording{"Something went wrong", "Your request may or may not have taken effect. Check before you repeat it."}
)

// refusalPage returns the app's own page for a refusal, if it has one, and the default page's wording.
func (v *visit) refusalPage(refusal *admission.Refusal) (string, wording) {
	var pages config.Pages
	if of := v.server.pages.Of; of != nil {
		pages = of(v.request.Host)
	}
	switch refusal.Reason {
	case "stopped":
		return pages.Stopped.HTML, stopped
	case "wake-failed", "crashed", "restart-budget", "held-down":
		return pages.Failed.HTML, failed
	case "fenced":
		return "", maintenance
	case "not-saved":
		return "", unconfirmed
	}
	return "", unavailable
}

// answerPage gives a browser a page, which is own unless that is empty, and any other client the text.
func (v *visit) answerPage(status int, text, own string, fallback wording) {
	if !accept.Names(v.r.Header["Accept"], "text/html") {
		v.answer(status, text)
		return
	}
	page := own
	if page == "" {
		page = strings.NewReplacer(
			"{title}", fallback.title,
			"{advice}", fallback.advice,
			"{host}", html.EscapeString(fmt.Sprintf("%.260s", v.r.Host)),
			"{status}", fmt.Sprint(status, " ", http.StatusText(status)),
		).Replace(pageTemplate)
	}
	v.answerAs(status, "text/html; charset=utf-8", page)
}
