package service

import (
	"context"

	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/serve/wire"
)

// ChangeHost implements api.Backend.
func (s *Service) ChangeHost(ctx context.Context, name string, req wire.HostChange) (wire.Host, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Host{}, err
	}
	cmd, err := changeCommand(state.RefOf(c), req)
	if err != nil {
		return wire.Host{}, err
	}
	after, err := s.Cluster.Propose(ctx, cmd)
	if err != nil {
		return wire.Host{}, err
	}
	s.awaitRecord(ctx, cmd.Host)
	if changed := newest(after, c); changed.Overrides().Limits != c.Overrides().Limits {
		s.awaitLimits(ctx, after, changed)
	}
	return s.view(ctx, c), nil
}

// awaitLimits gives the holder time to end processes that have the old limits. The change
// stands whatever the answer, since a holder that is away follows it when it returns.
func (s *Service) awaitLimits(ctx context.Context, now *state.State, c *claim.Claim) {
	if holder, err := now.FindNode(c.Holder.Node); err == nil && now.IsUp(holder) {
		_ = s.Actors.Ask(ctx, state.RefOf(c), lifecycle.Asked{Goal: lifecycle.Finish}, false)
	}
}

func changeCommand(ref state.HostRef, req wire.HostChange) (cmd state.ChangeHost, err error) {
	if req.Settings == (wire.Settings{}) && len(req.Labels) == 0 {
		return cmd, fault.New(fault.Invalid, "there is nothing to change; name a setting or a label, with null to remove it")
	}
	cmd.Host = ref
	cmd.Settings, cmd.UnsetSettings, err = parseSettings(req.Settings)
	if err != nil {
		return cmd, err
	}
	set := map[string]string{}
	for key, value := range req.Labels {
		if err := claim.CheckLabelKey(key); err != nil {
			return cmd, err
		}
		if value == nil {
			cmd.UnsetLabels = append(cmd.UnsetLabels, key)
		} else {
			set[key] = *value
		}
	}
	cmd.Labels, err = claim.NewLabels(set)
	return cmd, err
}

// parseSettings returns the overrides that are given, and the keys that are null.
func parseSettings(given wire.Settings) (set config.Settings, unset []string, _ error) {
	literals := given.ByKey()
	for _, key := range config.SettingKeys {
		switch literal := *literals[key]; literal {
		case "":
		case wire.Unset:
			unset = append(unset, key)
		default:
			if err := set.Set(key, literal); err != nil {
				return set, nil, err
			}
		}
	}
	return set, unset, nil
}

func settingsView(settings config.Settings) (view wire.Settings) {
	if settings == (config.Settings{}) {
		return view
	}
	fields := view.ByKey()
	for key, literal := range settings.Literals() {
		*fields[key] = literal
	}
	return view
}
