package apiserver

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"example.io/inputmirror/pkg/internal/connect/agent"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/plan"
)

func TestADeclarationThatLostItsNameDoesNotCount(t *testing.T) {
	access := cluster.ThroughAgent(agent.NewHub().TunnelTo("plant"))
	loser := plan.Cluster{Name: "plant", UID: "loser", Access: access}
	owner := plan.Cluster{Name: "plant", UID: "owner", Access: access}
	declared := []plan.Cluster{loser, owner}
	planned := &plan.Plan{Input: &plan.Input{Clusters: declared}, Clusters: map[string]*plan.Cluster{"plant": &owner}}

	_, refusal := expects(planned, "plant", "loser")
	assert.NotNil(t, refusal)
	_, refusal = expects(planned, "plant", "owner")
	assert.Nil(t, refusal)
	assert.Equal(t, []plan.Cluster{owner}, nameOwners(declared, planned))
	assert.Equal(t, []plan.Cluster{{Name: "other"}}, nameOwners(append(declared, plan.Cluster{Name: "other"}), nil))
}
