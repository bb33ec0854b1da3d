package wire

// Advice says which hosts a failed rollout affects, and what an operator can do about it.
type Advice struct {
	// Affected has the worst first. No host is in two groups.
	Affected []Affected `json:"affected"`
	// Steps are choices, and not a sequence.
	Steps []NextStep `json:"steps"`
}

// The effects of a failed rollout on a host.
const (
	EffectNoBuild   = "no-build"
	EffectHeld      = "held"
	EffectStranded  = "stranded"
	EffectWentBack  = "went-back"
	EffectPassed    = "passed"
	EffectUnreached = "unreached"
)

// Affected is the hosts on which a failed rollout has had one effect.
type Affected struct {
	// Effect is no-build, held, stranded, went-back, passed or unreached.
	Effect string `json:"effect"`
	Hosts  int    `json:"hosts"`
	// Examples names up to 20 of the hosts that are held or stranded, or went back.
	Examples []string `json:"examples,omitempty"`
	// Text is for a person, and follows a count such as "2 hosts".
	Text string `json:"text"`
}

// The actions of a NextStep.
const (
	StepLogs             = "logs"
	StepSetVariables     = "set-variables"
	StepRaiseLimit       = "raise-limit"
	StepDeploy           = "deploy"
	StepRetry            = "retry"
	StepRetryHost        = "retry-host"
	StepRollback         = "rollback"
	StepRollbackKeepData = "rollback-keep-data"
	StepRollbackWithData = "rollback-with-data"
)

// NextStep is one thing that an operator can do.
type NextStep struct {
	// Action is logs, set-variables, raise-limit, deploy, retry, retry-host, rollback, rollback-keep-data or rollback-with-data.
	Action string `json:"action"`
	// Host is the one to act on, if the step is not for the whole app. Build and Attempt name a retry's entry in the failure book.
	Host    string `json:"host,omitempty"`
	Build   string `json:"build,omitempty"`
	Attempt uint64 `json:"attempt,omitempty"`
	// Text is for a person. Command does the step, once its words in capitals are filled in.
	Text    string `json:"text"`
	Command string `json:"command"`
}
