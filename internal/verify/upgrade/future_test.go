//go:build upgrade

package upgrade

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"torpor/internal/verify/rig"
	pb "torpor/messages"
)

// futureBinary builds today's code with one more field on an old command, as a
// contributor would add it: AddAccount carries what follows a name's first
// hyphen in the field suffix. A node that dropped the field would make "acme" of "acme-eu".
func futureBinary(t *testing.T) string {
	t.Helper()
	const accounts, service = "internal/core/state/accounts.go", "internal/serve/service/accounts.go"
	files := map[string]string{
		"messages/log.pb.go": generateWithSuffix(t),
		accounts: edited(t, accounts, map[string]string{
			"type AddAccount struct{":                        "type AddAccount struct{ Suffix string;",
			"func (cmd AddAccount) apply(tx *txn) error {\n": "func (cmd AddAccount) apply(tx *txn) error {\ncmd.Name += cmd.Suffix\n",
		}),
		service: edited(t, service, map[string]string{"state.AddAccount{Name: req.Name}": "splitAccount(req.Name)"}),
		"internal/serve/service/split_account.go": `package service

import (
	"strings"

	"torpor/internal/core/state"
)

func splitAccount(name string) state.AddAccount {
	first, _, _ := strings.Cut(name, "-")
	return state.AddAccount{Name: first, Suffix: name[len(first):]}
}
`,
	}
	dir, replacements := rig.Dir(t), map[string]string{}
	for path, content := range files {
		replacement := filepath.Join(dir, strings.ReplaceAll(path, "/", "_"))
		rig.Must(t, os.WriteFile(replacement, []byte(content), 0o644))
		replacements[filepath.Join(rig.Root(t), path)] = replacement
	}
	overlay, err := json.Marshal(struct{ Replace map[string]string }{replacements})
	rig.Must(t, err)
	overlayFile := filepath.Join(dir, "overlay.json")
	rig.Must(t, os.WriteFile(overlayFile, overlay, 0o644))
	return rig.Program(t, "./cmd/torpor", "-overlay="+overlayFile)
}

// edited returns a source file with each key of edits replaced by its value.
func edited(t *testing.T, path string, edits map[string]string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(rig.Root(t), path))
	rig.Must(t, err)
	source := string(content)
	for before, after := range edits {
		if strings.Count(source, before) != 1 {
			t.Fatalf("%s does not have %q exactly once; adapt futureBinary", path, before)
		}
		source = strings.Replace(source, before, after, 1)
	}
	return source
}

// generateWithSuffix returns the Go code for a log.proto in which AddAccount has the field suffix.
func generateWithSuffix(t *testing.T) string {
	t.Helper()
	log := protodesc.ToFileDescriptorProto(pb.File_log_proto)
	message := log.MessageType[new(pb.AddAccount).ProtoReflect().Descriptor().Index()]
	message.Field = append(message.Field, &descriptorpb.FieldDescriptorProto{
		Name: proto.String("suffix"), Number: proto.Int32(1000),
		Type: descriptorpb.FieldDescriptorProto_TYPE_STRING.Enum(), Label: descriptorpb.FieldDescriptorProto_LABEL_OPTIONAL.Enum(),
	})
	request, err := proto.Marshal(&pluginpb.CodeGeneratorRequest{
		FileToGenerate: []string{log.GetName()},
		ProtoFile:      []*descriptorpb.FileDescriptorProto{protodesc.ToFileDescriptorProto(pb.File_state_proto), log},
	})
	rig.Must(t, err)
	generator := exec.Command("go", "tool", "protoc-gen-go")
	generator.Stdin, generator.Stderr = bytes.NewReader(request), os.Stderr
	out, err := generator.Output()
	rig.Must(t, err)
	var response pluginpb.CodeGeneratorResponse
	rig.Must(t, proto.Unmarshal(out, &response))
	rig.Equal(t, "the generator's error", response.GetError(), "")
	return response.File[0].GetContent()
}
