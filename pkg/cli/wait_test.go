package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWaitNamesTheBadFlag(t *testing.T) {
	for args, want := range map[string]string{
		"":                                  "either the names of mirrors or -l",
		"web -l app=web":                    "either the names of mirrors or -l",
		"-l app=(":                          "-l: ",
		"web --field-selector spec.image=a": `--field-selector: field label not supported: "spec.image"`,
		"web --min=0.9":                     "such as 90%",
		"web --timeout=-1s":                 "--timeout",
		"web -A":                            "one namespace",
		"deployment/web":                    `"deployment/web" cannot be the name`,
	} {
		_, _, err := execute(t, newWaitCommand(), append(strings.Fields(args), "--kubeconfig="+tempFile(t, ""))...)
		assert.ErrorContains(t, err, want, args)
	}
}

func TestWaitTakesNamesAsKubectlDoes(t *testing.T) {
	for _, args := range []string{"a b", "im a b", "inputmirror.mirror.example.io/a im/b"} {
		names, err := mirrorNames(strings.Fields(args), false)
		require.NoError(t, err)
		assert.Equal(t, []string{"a", "b"}, names)
	}
}
