//go:build linux

package e2e

import (
	"context"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
)

// runMongo stands in for a shell, which neither Debian nor conda-forge has.
func runMongo(ts *script, neg bool, args []string) {
	if len(args) != 3 {
		ts.Fatalf("usage: mongo URI DATABASE JSON")
	}
	var command bson.D
	ts.Check(bson.UnmarshalExtJSON([]byte(args[2]), false, &command))
	client, err := mongo.Connect(options.Client().ApplyURI(args[0]).SetDirect(true).SetServerSelectionTimeout(patience() / 4).SetHeartbeatInterval(500 * time.Millisecond))
	ts.Check(err)
	ctx := context.Background()
	defer func() { _ = client.Disconnect(ctx) }()
	reply, err := client.Database(args[1]).RunCommand(ctx, command).Raw()
	fmt.Fprintln(ts.Stdout(), reply, err)
	if neg == (err == nil) {
		ts.Fatalf("the command's error is %v", err)
	}
}
