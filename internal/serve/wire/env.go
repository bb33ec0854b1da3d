package wire

// Env is the variables that an app gives its hosts, or those that one host gets.
type Env struct {
	Variables []Variable `json:"variables"`
	// Rollout is the one that a change to an app's variables has begun.
	Rollout *Rollout `json:"rollout,omitempty"`
	// MissedBy names the hosts that a change to an app's variables does not reach, such as pinned ones.
	MissedBy []string `json:"missed_by,omitempty"`
	// AwaitsDeploy is set while the app has no build. Its first deploy gets the variables.
	AwaitsDeploy bool `json:"awaits_deploy,omitempty"`
}

// Variable is one entry of an environment. A secret's value is never shown.
type Variable struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Secret bool   `json:"secret,omitempty"`
	// Host is set in answers, if the variable is that host's own.
	Host string `json:"host,omitempty"`
}

// EnvChange sets and removes variables in one step.
type EnvChange struct {
	// Host confines the change to one host of the app.
	Host  string     `json:"host,omitempty"`
	Set   []Variable `json:"set,omitempty"`
	Unset []string   `json:"unset,omitempty"`
	// NewApp creates an app that does not exist even if its name resembles another's.
	NewApp bool `json:"new_app,omitempty"`
}
