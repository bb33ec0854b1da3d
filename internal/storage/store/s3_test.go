package store_test

import (
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func listen(t *testing.T, handler http.HandlerFunc) string {
	storetest.SetEnv(t)
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return storetest.S3URL(server.URL)
}

func answering(t *testing.T, status int, body string) store.Store {
	return storetest.Open(t, listen(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}))
}

func refusal(code string) string {
	return "<Error><Code>" + code + "</Code><Message>" + storetest.AccessKey + " " + storetest.SecretKey + "</Message></Error>"
}

func TestRefusalsSayWhatToDoAndHideTheKeys(t *testing.T) {
	for code, words := range map[string]string{
		"SignatureDoesNotMatch": "keys are wrong", "AccessDenied": "s3:ListBucket",
		"RequestTimeTooSkewed": "clock", "AuthorizationHeaderMalformed": "another region",
	} {
		s := answering(t, http.StatusForbidden, refusal(code))
		allSay(t, s, words)
		err := store.Check(t.Context(), s)
		says(t, err, words)
		if text := fmt.Sprint(err); strings.Contains(text, storetest.SecretKey) || strings.Contains(text, storetest.AccessKey) {
			t.Errorf("a key is in %q", text)
		}
	}
}

func TestAMissingBucketIsNeverAMissingObject(t *testing.T) {
	url := listen(t, storetest.S3Handler(t).ServeHTTP)
	allSay(t, storetest.Open(t, strings.Replace(url, storetest.Bucket, "other", 1)), "bucket does not exist")
	allSay(t, answering(t, http.StatusNotFound, "a proxy's page"), "check the endpoint")
	allSay(t, answering(t, http.StatusNotFound, refusal("NoSuchKey")), "check the endpoint")
}

// readOnly drops writes, for a server that only knows how to list.
type readOnly struct{ store.Store }

func (readOnly) Put(context.Context, string, []byte) error { return nil }

func TestAnswersThatAreNotWholeListingsAreErrors(t *testing.T) {
	for _, body := range []string{"", "<html><body>hello</body></html>"} {
		s := answering(t, http.StatusOK, body)
		says(t, store.Unfenced(t.Context(), s, first), "not an S3")
		says(t, store.Check(t.Context(), s), "not an S3")
		says(t, s.Put(t.Context(), "k", nil), "not an S3")
		_, err := s.Get(t.Context(), "k", 1, 1)
		says(t, err, "range")
	}
	const present = "<Contents><Key>cluster/enrollments/c/1/present</Key></Contents>"
	s := answering(t, http.StatusOK, "<ListBucketResult><IsTruncated>true</IsTruncated>"+present+"</ListBucketResult>")
	_, err := store.Empty(t.Context(), answering(t, http.StatusOK, "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>"))
	says(t, err, "cut a listing short")
	says(t, store.FenceCluster(t.Context(), readOnly{s}, first.Cluster), "cut a listing short")
	s = answering(t, http.StatusOK, "<ListBucketResult><IsTruncated>false</IsTruncated>"+present+present+"</ListBucketResult>")
	says(t, store.FenceCluster(t.Context(), readOnly{s}, first.Cluster), "not in key order")
}

func TestAnUnreachableEndpointIsNamed(t *testing.T) {
	s := storetest.Open(t, listen(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	says(t, store.Check(t.Context(), s), "unreachable")
}

func TestOneKeyThatCannotBeDeletedFailsTheBatch(t *testing.T) {
	s := answering(t, http.StatusOK, "<DeleteResult><Error><Key>a</Key><Code>NoSuchKey</Code></Error><Error><Key>b</Key><Code>AccessDenied</Code></Error></DeleteResult>")
	says(t, s.Delete(t.Context(), "a", "b"), "no permission")
}

func TestCallsOutliveBriefFailuresAndWritesCarryOnlyMD5(t *testing.T) {
	var requests atomic.Int64
	next := storetest.S3Handler(t)
	s := storetest.Open(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && (r.Header.Get("Content-MD5") == "" || strings.Contains(strings.ToLower(fmt.Sprint(r.Header)), "checksum")) {
			t.Errorf("%s has the headers %v", r.Method, r.Header)
		}
		switch requests.Add(1) % 3 {
		case 1:
			http.Error(w, refusal("SlowDown"), http.StatusServiceUnavailable)
		case 2:
			panic(http.ErrAbortHandler)
		default:
			next.ServeHTTP(w, r)
		}
	}))
	for _, err := range storetest.Errors(t.Context(), s, "a/", "k") {
		must(t, err)
	}
}

func TestStalledAndBrokenTransfersFail(t *testing.T) {
	s := storetest.Open(t, listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet && !strings.Contains(r.URL.Path, "enrollments") {
			w.Header().Set("Content-Length", "10")
			_, _ = io.WriteString(w, "half")
			_ = http.NewResponseController(w).Flush()
		}
		if !strings.HasSuffix(r.URL.Path, "/cut") {
			<-t.Context().Done()
		}
	}))
	_, err := store.Read(t.Context(), s, "cut", 0, -1)
	says(t, err, "connection closed")
	if errors.Is(err, io.ErrUnexpectedEOF) || fault.CodeOf(err) != fault.Unavailable {
		t.Errorf("%v looks like a short object", err)
	}
	store.SetStall(s, 50*time.Millisecond)
	_, err = store.Read(t.Context(), s, "k", 0, -1)
	says(t, err, "stopped answering")
	says(t, s.Put(t.Context(), "k", []byte("x")), "stopped answering")
	says(t, store.Unfenced(t.Context(), s, first), "stopped answering")
}

func TestKeysComeOnlyFromVariablesOrSharedFiles(t *testing.T) {
	next := storetest.S3Handler(t)
	url := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("Authorization"), "Credential=from-file/") {
			t.Errorf("unexpected request for %s", r.URL)
		}
		next.ServeHTTP(w, r)
	})
	_, err := store.Open(t.Context(), "s3://bucket", store.Options{})
	says(t, err, "no region")

	_, endpoint, _ := strings.Cut(strings.TrimSuffix(url, "&region=us-east-1"), "endpoint=")
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "")
	t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", endpoint)
	t.Setenv("AWS_EC2_METADATA_SERVICE_ENDPOINT", endpoint)
	_, err = store.Open(t.Context(), url, store.Options{})
	says(t, err, "no keys")

	file := filepath.Join(t.TempDir(), "credentials")
	must(t, os.WriteFile(file, []byte("[mine]\r\naws_access_key_id = from-file\r\naws_secret_access_key = s\r\n"), 0o600))
	t.Setenv("AWS_SHARED_CREDENTIALS_FILE", file)
	t.Setenv("AWS_PROFILE", "typo")
	_, err = store.Open(t.Context(), url, store.Options{})
	says(t, err, `profile "typo"`)
	t.Setenv("AWS_PROFILE", "mine")
	must(t, store.Check(t.Context(), storetest.Open(t, url)))
}

func TestAPrivateAuthorityIsTrustedThroughTheBundle(t *testing.T) {
	storetest.SetEnv(t)
	server := httptest.NewUnstartedServer(storetest.S3Handler(t))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	url := storetest.S3URL(server.URL)
	says(t, store.Check(t.Context(), storetest.Open(t, url)), "AWS_CA_BUNDLE")

	bundle := filepath.Join(t.TempDir(), "ca.pem")
	must(t, os.WriteFile(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	t.Setenv("AWS_CA_BUNDLE", bundle)
	must(t, store.Check(t.Context(), storetest.Open(t, url)))
}
