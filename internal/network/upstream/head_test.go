package upstream

import (
	"bufio"
	"bytes"
	"net/http"
	"net/url"
	"reflect"
	"testing"
)

func readBack(t *testing.T, text *bytes.Buffer) *http.Request {
	t.Helper()
	in := bufio.NewReader(bytes.NewReader(text.Bytes()))
	req, err := http.ReadRequest(in)
	if err != nil {
		return nil
	}
	if in.Buffered() > 0 {
		t.Fatalf("there is more than one request in %q", text)
	}
	return req
}

func FuzzTheQuickWriterSaysWhatTheStandardOneDoes(f *testing.F) {
	f.Add("GET", "a.test:80", "/a%2Fb", "x=1", "Cookie", "a=b", "")
	f.Add("HEAD", "a.test", "/", "", "Accept", " padded\t", "curl")
	f.Add("GET", "a.test", "/ HTTP/1.1\r\nX: y", "", "A", "b", "")
	f.Add("GET", "a.test", "/", "", "A", "b\r\n\r\nGET /second HTTP/1.1\r\nHost: x", "")
	f.Add("GET", "a.test", "/", "", "Content-Length", "5", "")
	f.Add("POST", "a.test", "//x", "", "A b", "c", "")
	f.Fuzz(func(t *testing.T, method, host, path, query, name, value, agent string) {
		header := http.Header{"User-Agent": {agent}}
		header.Add(name, value)
		req := &http.Request{Method: method, Host: host, URL: &url.URL{Opaque: path, RawQuery: query}, Header: header}
		var quick, standard bytes.Buffer
		w := bufio.NewWriter(&quick)
		written := writePlain(w, req)
		if err := w.Flush(); err != nil || written != (quick.Len() > 0) {
			t.Fatalf("it reports %t, and wrote %q: %v", written, &quick, err)
		}
		if !written {
			return
		}
		if err := req.Write(&standard); err != nil {
			t.Fatalf("it wrote %q, which net/http refuses: %v", &quick, err)
		}
		if got, want := readBack(t, &quick), readBack(t, &standard); !reflect.DeepEqual(got, want) {
			t.Fatalf("it wrote\n%q, and net/http\n%q", &quick, &standard)
		}
	})
}

func TestAnOrdinaryGetTakesTheQuickWriter(t *testing.T) {
	if !isPlain(&http.Request{Method: http.MethodGet, Host: "a.test:80", URL: &url.URL{Opaque: "/a", RawQuery: "b=c"}, Header: http.Header{"User-Agent": {""}}}) {
		t.Error("it does not")
	}
}
