// Package artifacts gives `join` the manifest that it installs, so that there is one copy of it.
package artifacts

import _ "embed"

// AgentDeployment runs an agent. Its name, and that of its ServiceAccount and its Secret, is AgentName.
//
//go:embed agent/deployment.yaml
var AgentDeployment string

// AgentName is the name of the objects in the directory agent.
const AgentName = "mirror-agent"
