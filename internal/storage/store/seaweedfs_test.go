//go:build full

package store_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

const (
	weed       = "../../../.tools/seaweedfs/bin/weed"
	identities = `{"identities": [
		{"name": "admin", "credentials": [{"accessKey": "admin", "secretKey": "admin-secret"}], "actions": ["Admin", "Read", "Write", "List"]},
		{"name": "node", "credentials": [{"accessKey": %q, "secretKey": %[2]q}], "actions": ["Read", "Write", "List"]},
		{"name": "reader", "credentials": [{"accessKey": "reader", "secretKey": %[2]q}], "actions": ["Read", "List"]}]}`
)

// startSeaweedFS returns the endpoint of a server whose bucket takes writes.
func startSeaweedFS(t *testing.T) string {
	program, err := filepath.Abs(weed)
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "s3.json"), fmt.Appendf(nil, identities, storetest.AccessKey, storetest.SecretKey), 0o600))
	args := []string{
		"-logtostderr", "server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0",
		"-s3", "-s3.ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-s3.config=s3.json", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	var endpoint string
	var reserved []net.Listener
	for _, flag := range []string{"master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc", "s3.port.grpc", "s3.port"} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		reserved = append(reserved, listener)
		args = append(args, "-"+flag+"="+strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
		endpoint = "http://" + listener.Addr().String()
	}
	for _, listener := range reserved {
		must(t, listener.Close())
	}
	output, err := os.Create(filepath.Join(dir, "log"))
	must(t, err)
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}, output, output
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; make test-full installs SeaweedFS", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		must(t, output.Close())
		if text, _ := os.ReadFile(output.Name()); t.Failed() {
			t.Logf("SeaweedFS said:\n%s", text[max(0, len(text)-2000):])
		}
		// It names these sockets after its ports, whatever TMPDIR says.
		for _, listener := range reserved {
			sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", listener.Addr().(*net.TCPAddr).Port))
			for _, socket := range sockets {
				_ = os.Remove(socket)
			}
		}
	})

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	until := func(try func() error) {
		for err := try(); err != nil; err = try() {
			select {
			case <-ctx.Done():
				t.Fatalf("SeaweedFS did not start: %v", err)
			case <-time.After(100 * time.Millisecond):
			}
		}
	}
	admin := s3.New(s3.Options{
		BaseEndpoint: &endpoint, UsePathStyle: true, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider("admin", "admin-secret", ""),
	})
	until(func() error {
		_, err := admin.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: aws.String(storetest.Bucket)})
		return err
	})
	s := storetest.Open(t, storetest.S3URL(endpoint))
	until(func() error { return s.Put(ctx, "ready", []byte("x")) })
	return endpoint
}

func TestSeaweedFS(t *testing.T) {
	storetest.SetEnv(t)
	endpoint, stores := startSeaweedFS(t), 0
	open := func(t *testing.T, bucket string) store.Store {
		stores++
		return storetest.Open(t, fmt.Sprintf("s3://%s/store%03d?endpoint=%s", bucket, stores, endpoint))
	}
	storetest.Conformance(t, func(t *testing.T) store.Store { return open(t, storetest.Bucket) })
	for _, c := range []struct{ name, variable, value, words string }{
		{"a wrong secret is named", "AWS_SECRET_ACCESS_KEY", "wrong-secret", "keys are wrong"},
		{"an unknown key is named", "AWS_ACCESS_KEY_ID", "nobody", "keys are wrong"},
		{"a read-only key is named", "AWS_ACCESS_KEY_ID", "reader", "no permission"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			says(t, store.Check(t.Context(), open(t, storetest.Bucket)), c.words)
		})
	}
	t.Run("a missing bucket is named", func(t *testing.T) {
		s := open(t, "missing")
		says(t, store.Check(t.Context(), s), "bucket does not exist")
		_, err := store.Identify(t.Context(), s, "")
		says(t, err, "bucket does not exist")
	})
}
