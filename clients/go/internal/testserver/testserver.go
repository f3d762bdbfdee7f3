// Package testserver starts a real server for a test. `cargo build` makes its binary, or
// LEASEHOLD_BINARY names it.
package testserver

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// Start returns its URL. It keeps nothing, and ends with the test.
func Start(t *testing.T) string {
	t.Helper()
	binary := os.Getenv("LEASEHOLD_BINARY")
	if _, file, _, _ := runtime.Caller(0); binary == "" {
		binary = filepath.Join(filepath.Dir(file), "../../../../target/debug/leasehold")
	}
	server := exec.Command(binary, "serve", "--memory", "--listen", "127.0.0.1:0")
	log, _ := server.StderrPipe()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if _, url, found := strings.Cut(lines.Text(), "listening on "); found {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return url
		}
	}
	t.Fatal("the server exited")
	return ""
}
