package storejobs

import (
	"context"
	"runtime"
	"sync"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/build"
)

const platformTimeout = 5 * time.Second

// platform is what a worker says of the images that it can run.
type platform struct {
	Architecture string
	// NoImages says why it runs none, if so.
	NoImages string
}

var platformCall = rpc.Declare[rpc.Nothing, platform]("DescribePlatform", rpc.Controls)

func (s *Runner) servePlatform(context.Context, mesh.Peer, rpc.Nothing) (platform, error) {
	return platform{Architecture: runtime.GOARCH, NoImages: s.cfg.NoImages}, nil
}

// BuildLimits returns this node's limits on a build.
func (s *Runner) BuildLimits() build.Limits { return s.cfg.Builds.Limits() }

// ImageArchitecture returns the architecture of the images that the cluster runs. A host may be placed on any
// worker, so it fails, with the reason, unless every worker that answers can run them.
func (s *Runner) ImageArchitecture(ctx context.Context) (string, error) {
	if !s.StoresByFile() {
		return "", build.ErrNeedsUpgrade
	}
	ctx, cancel := context.WithTimeout(ctx, platformTimeout)
	defer cancel()
	var workers []state.Node
	now := s.cfg.Cluster.State()
	for node := range now.Nodes() {
		if node.Is(state.Worker) && now.IsUp(node) {
			workers = append(workers, node)
		}
	}
	answers := make([]platform, len(workers))
	var asking sync.WaitGroup
	for i, node := range workers {
		// A worker that does not answer has no architecture, and says nothing against the image.
		asking.Go(func() { answers[i], _ = platformCall.Call(ctx, s.cfg.Peers, node.ID, rpc.Nothing{}) })
	}
	asking.Wait()
	return commonArchitecture(workers, answers)
}

func commonArchitecture(workers []state.Node, answers []platform) (string, error) {
	architecture, first := "", ""
	for i, answer := range answers {
		switch {
		case answer.NoImages != "":
			return "", fault.New(fault.Conflict, "node %s cannot run images: %s", workers[i].Name, answer.NoImages)
		case answer.Architecture == "":
		case architecture == "":
			architecture, first = answer.Architecture, workers[i].Name
		case answer.Architecture != architecture:
			return "", fault.New(fault.Conflict, "an image is for one architecture, but node %s is %s and node %s is %s", first, architecture, workers[i].Name, answer.Architecture)
		}
	}
	if architecture == "" {
		return "", fault.New(fault.Unavailable, "no worker answers, so the image's platform is not known; see: torpor node list")
	}
	return architecture, nil
}
