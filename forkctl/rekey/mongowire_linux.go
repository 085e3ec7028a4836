package rekey

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"bulkhead/forkctl/stack"
	"bulkhead/internal/lazy"
)

const (
	opMsg = 2013
	// mongoHead is the length of a message's header, flags and first section's kind.
	mongoHead     = 21
	maxMongoReply = 4 << 20
	electionLimit = 30 * time.Second
)

var scramChallenge = lazy.Regexp(`^r=([^,]+),s=([^,]+),i=(\d{1,6})$`)

// mongoConn speaks as much of MongoDB's protocol as single commands need. The driver would want
// several connections, go where the server sends it, and read replies of 48 MB.
type mongoConn struct{ relay *session }

func (c mongoConn) call(db string, command bson.D, result any) error {
	body, err := bson.Marshal(append(command, bson.E{Key: "$db", Value: db}))
	if err != nil {
		return err
	}
	head := make([]byte, mongoHead)
	binary.LittleEndian.PutUint32(head, uint32(mongoHead+len(body)))
	binary.LittleEndian.PutUint32(head[12:], opMsg)
	_, _ = c.relay.Write(append(head, body...)) // If the relay has ended, its output says why.
	if _, err := io.ReadFull(c.relay, head); err != nil {
		return c.relay.failure(err)
	}
	size := binary.LittleEndian.Uint32(head)
	if size <= mongoHead || size > maxMongoReply {
		return errors.New("its reply is malformed or too long")
	}
	reply := make([]byte, size-mongoHead)
	if _, err := io.ReadFull(c.relay, reply); err != nil {
		return c.relay.failure(err)
	}
	var status struct {
		OK      float64 `bson:"ok"`
		Message string  `bson:"errmsg"`
	}
	if err := bson.Unmarshal(reply, &status); err != nil {
		return errors.New("its reply is malformed")
	}
	if status.OK != 1 {
		return fmt.Errorf("%s failed: %s", command[0].Key, stack.Line(status.Message))
	}
	return bson.Unmarshal(reply, result)
}

// awaitPrimary reports whether this server takes writes, once any of its replica set does.
func (c mongoConn) awaitPrimary(ctx context.Context) (bool, error) {
	for deadline := time.Now().Add(electionLimit); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		var role struct {
			IsPrimary bool   `bson:"ismaster"`
			Primary   string `bson:"primary"`
			Me        string `bson:"me"`
		}
		if err := c.call("admin", bson.D{{Key: "isMaster", Value: 1}}, &role); err != nil || ctx.Err() != nil {
			return false, errors.Join(err, context.Cause(ctx))
		}
		if role.IsPrimary || role.Primary != "" && role.Primary != role.Me {
			return role.IsPrimary, nil
		}
	}
	return false, fmt.Errorf("its replica set has no primary after %v", electionLimit)
}

// logInAsMember logs in as the members of a replica set do. The key came from the fork.
func (c mongoConn) logInAsMember(key string) error {
	var step struct {
		ID      int32  `bson:"conversationId"`
		Done    bool   `bson:"done"`
		Payload []byte `bson:"payload"`
	}
	first := "n=__system,r=" + rand.Text()
	start := bson.D{{Key: "saslStart", Value: 1}, {Key: "mechanism", Value: "SCRAM-SHA-256"}, {Key: "payload", Value: []byte("n,," + first)}}
	if err := c.call("local", start, &step); err != nil {
		return err
	}
	challenge := scramChallenge().FindStringSubmatch(string(step.Payload))
	if challenge == nil {
		return errors.New("its login challenge is malformed")
	}
	salt, _ := fromBase64(challenge[2]) // With a wrong one, the login fails.
	iterations, _ := strconv.Atoi(challenge[3])
	keys := deriveSCRAM(sha256.New, []byte(key), salt, iterations)
	final := "c=biws,r=" + challenge[1]
	proof := mac(sha256.New, keys.stored, first+","+challenge[0]+","+final)
	subtle.XORBytes(proof, proof, keys.client)
	for _, payload := range []string{final + ",p=" + toBase64(proof), ""} {
		next := bson.D{{Key: "saslContinue", Value: 1}, {Key: "conversationId", Value: step.ID}, {Key: "payload", Value: []byte(payload)}}
		if err := c.call("local", next, &step); err != nil || step.Done {
			return err
		}
	}
	return errors.New("its login does not end")
}
