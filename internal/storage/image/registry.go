package image

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"torpor/internal/core/fault"
)

// silenceTimeout is how long a registry may send nothing.
const silenceTimeout = time.Minute

func openRemote(ctx context.Context, text, architecture string) (v1.Image, v1.Hash, error) {
	ref, err := name.ParseReference(text)
	if err != nil {
		return nil, v1.Hash{}, errors.New(`it is no valid reference; write one like "registry.example/team/wiki:1.4", "docker-archive:FILE" or "oci:DIR"`)
	}
	connections := &http.Transport{Proxy: http.ProxyFromEnvironment, DialContext: dial, ForceAttemptHTTP2: true, TLSHandshakeTimeout: 10 * time.Second}
	context.AfterFunc(ctx, connections.CloseIdleConnections)
	found, err := remote.Get(ref, remote.WithContext(ctx), remote.WithTransport(connections), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return nil, v1.Hash{}, explainRefusal(refusal, ref.Context().RegistryStr())
	} else if err != nil {
		return nil, v1.Hash{}, err
	}
	if len(found.Manifest) > maxDocument {
		return nil, v1.Hash{}, errors.New("its manifest is too large")
	}
	if !found.MediaType.IsIndex() {
		image, err := found.Image()
		if err != nil {
			return nil, v1.Hash{}, err
		}
		return image, found.Digest, checkDocuments(image, found.Digest)
	}
	index, err := found.ImageIndex()
	if err != nil {
		return nil, v1.Hash{}, err
	}
	listed, err := index.IndexManifest()
	if err != nil {
		return nil, v1.Hash{}, err
	}
	return choose(index, listed.Manifests, architecture, maxIndexes)
}

func explainRefusal(refusal *transport.Error, registry string) error {
	said := fault.Excerpt(refusal.Error())
	switch refusal.StatusCode {
	case http.StatusUnauthorized, http.StatusForbidden:
		return fault.New(fault.InvalidBuild, "the registry refused the login, or has no such image (%s)\n"+
			"check the name, and log in with: docker login %s\nwithout Docker, put the credentials in ~/.docker/config.json", said, registry)
	case http.StatusNotFound:
		return fault.New(fault.NotFound, "the registry has no such image, tag or digest (%s)", said)
	}
	return fault.New(fault.Unavailable, "the registry answered %d (%s)", refusal.StatusCode, said)
}

// explain tells a download that failed, and may work the next time, from an image that is wrong.
func explain(err error) error {
	_, isNetwork := errors.AsType[*net.OpError](err)
	switch {
	case fault.CodeOf(err) != fault.Internal:
		return err
	case isNetwork, errors.Is(err, os.ErrDeadlineExceeded):
		return fault.New(fault.Unavailable, "the registry does not answer: %w", err)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fault.New(fault.InvalidBuild, "%w; its download or its file was cut short, so try again", err)
	}
	return err
}

func dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: 15 * time.Second}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return watchedConn{conn}, nil
}

// watchedConn fails a read after silenceTimeout.
type watchedConn struct{ net.Conn }

func (c watchedConn) Read(p []byte) (int, error) {
	if err := c.SetReadDeadline(time.Now().Add(silenceTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}
