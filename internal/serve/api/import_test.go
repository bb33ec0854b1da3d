package api

import (
	"net/http"
	"testing"
)

func TestAnImportsDescriptionCannotPlaceItElsewhereThanItsURL(t *testing.T) {
	const call = "POST /v1/hosts/a/import?app=notes&described"
	n := serve(t, samples{}, Options{})
	for _, description := range []string{`{"region": "eu"}`, `{"node": "n2"}`, `{"name": "b"}`, `{"app": "other"}`} {
		n.do(call, description+"\n").fails(http.StatusBadRequest, "invalid", "from the URL")
	}
	n.do(call+"&region=eu", `{"name": "a", "app": "notes", "region": "eu"}`+"\n").is(http.StatusCreated)
}
