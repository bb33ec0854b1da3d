package storejobs

import "context"

// Root implements admission.Builds.
func (s *Runner) Root(ctx context.Context, build string, image bool) (string, error) {
	err := s.Fetch(ctx, build)
	if image {
		return s.cfg.Builds.ImageRoot(build), err
	}
	return s.cfg.Builds.Path(build), err
}
