package db

import (
	"testing"

	"github.com/edged/edged/internal/suite"
)

func TestMain(m *testing.M) { suite.RunInMemory(m) }
