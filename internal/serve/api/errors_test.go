package api

import (
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"torpor/internal/core/fault"
)

// nodeCodes reads the codes from their source, so that a new one cannot be missed.
func nodeCodes(t *testing.T) (codes []fault.Code) {
	files, err := filepath.Glob("../../core/fault/*.go")
	must(t, err)
	for _, name := range files {
		if strings.HasSuffix(name, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		must(t, err)
		for n := range ast.Preorder(file) {
			if spec, ok := n.(*ast.ValueSpec); ok && fmt.Sprint(spec.Type) == "Code" {
				text, err := strconv.Unquote(spec.Values[0].(*ast.BasicLit).Value)
				must(t, err)
				if code := fault.Code(text); code != fault.Usage && code != fault.Cancelled {
					codes = append(codes, code)
				}
			}
		}
	}
	if len(codes) < len(statusOf) {
		t.Fatalf("found %d codes in the source, but %d have a status", len(codes), len(statusOf))
	}
	return codes
}

func TestEveryFaultCodeHasAStatusThatTheManualGives(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/api.md")
	must(t, err)
	n := serve(t, waker{wake: func(_ context.Context, name string) error {
		return fmt.Errorf("wrapped: %w", fault.New(fault.Code(name), "the cause"))
	}}, Options{})
	for _, code := range nodeCodes(t) {
		status, ok := statusOf[code]
		if !ok {
			t.Errorf("%s has no HTTP status", code)
			continue
		}
		got := n.do("POST /v1/hosts/"+string(code)+"/wake", "").fails(status, string(code), "wrapped: the cause")
		equal(t, got.Header.Get("Retry-After") != "", status == 503)
		if !regexp.MustCompile(fmt.Sprintf("(?m)^\\| `%s` \\| %d \\|", code, status)).Match(manual) {
			t.Errorf("docs/api.md has no row for %s with status %d", code, status)
		}
	}
}

func TestABugIsLoggedAndAnsweredAsInternal(t *testing.T) {
	var log strings.Builder
	n := serve(t, waker{wake: func(_ context.Context, name string) error {
		if name == "panics" {
			panic("private detail")
		}
		return errors.New("disk on fire")
	}}, Options{Log: slog.New(slog.NewTextHandler(&log, nil))})
	got := n.do("POST /v1/hosts/panics/wake", "").fails(500, "internal", "its log")
	equal(t, strings.Contains(got.body, "private detail"), false)
	n.do("POST /v1/hosts/fails/wake", "").fails(500, "internal", "disk on fire")
	n.Close()
	equal(t, strings.Contains(log.String(), "private detail"), true)
	equal(t, strings.Contains(log.String(), "disk on fire"), true)
	equal(t, strings.Contains(log.String(), goodToken), false)
}

func TestUnknownRoutesAndMethodsFailInJSON(t *testing.T) {
	n := serve(t, stub{}, Options{})
	for _, path := range []string{"/", "/metrics", "/v1/nothing", "/v1/hosts/", "/v1//hosts", "/v1/apps/../hosts", "/healthz/../v1/hosts"} {
		n.do("GET "+path, "").fails(404, "not-found", "no route")
	}
	got := n.do("PATCH /v1/hosts", "").fails(405, "method-not-allowed", "PATCH")
	equal(t, got.Header.Get("Allow"), "GET, POST")
}

func TestTheTimeoutEndsTheCallAndTheBackendMayExplainIt(t *testing.T) {
	n := serve(t, waker{wake: func(ctx context.Context, name string) error {
		if _, ok := ctx.Deadline(); !ok {
			return errors.New("no deadline")
		}
		if name == "quick" {
			return nil
		}
		<-ctx.Done()
		if name == "explains" {
			return fault.New(fault.StopUnproven, "still there: %w", ctx.Err())
		}
		return ctx.Err()
	}}, Options{})
	n.do("POST /v1/hosts/quick/wake", "").is(200)
	n.do("POST /v1/hosts/slow/wake?timeout=1ms", "").fails(504, "timeout", "committed continues")
	n.do("POST /v1/hosts/explains/wake?timeout=1ms", "").fails(503, "stop-unproven", "still there")
}
