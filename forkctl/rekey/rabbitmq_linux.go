package rekey

import (
	"context"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"fmt"
	"hash"
	"strings"
)

// rabbitClient logs in with the node's cookie. It fails until the node has a name, which is early in its start.
const rabbitClient = `for try in 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15; do
	rabbitmqctl --quiet eval "$1" && exit
	alive; sleep 1
done`

// rabbitDialogue lists the users, and then takes names and passwords until an empty line, so that
// rabbitmqctl has to start only once. The record's fields have kept their places since 3.6.
const rabbitDialogue = `
ok = rabbit:await_startup(),
Hex = fun(Bytes) -> [io_lib:format("~2.16.0b", [B]) || <<B>> <= iolist_to_binary(Bytes)] end,
[begin
	{ok, User} = rabbit_auth_backend_internal:lookup_user(proplists:get_value(user, Listed)),
	io:format("@~s:~s:~s:~s:~n", [row, Hex(element(2, User)), Hex(element(3, User)), Hex(atom_to_list(element(5, User)))])
end || Listed <- rabbit_auth_backend_internal:list_users()],
io:format("@~s~n", ['end']),
(fun Next() ->
	case string:lexemes(iolist_to_binary(io:get_line("")), " \n") of
		[Name, Password] ->
			ok = rabbit_auth_backend_internal:change_password(base64:decode(Name), base64:decode(Password), <<"bulkhead">>),
			Next();
		[] -> io:format("@~s~n", ['end'])
	end
end)().`

var rabbitHashes = map[string]func() hash.Hash{
	"rabbit_password_hashing_sha256": sha256.New,
	"rabbit_password_hashing_sha512": sha512.New,
	"rabbit_password_hashing_md5":    md5.New,
	"undefined":                      md5.New,
}

type rabbitMQ struct{}

func (rabbitMQ) traits() traits {
	return traits{name: "RabbitMQ", data: rabbitData, processes: []string{"beam", "rabbitmq-server"}}
}

func (rabbitMQ) runs(s *server) bool {
	return strings.Contains(strings.Join(s.args, " "), " -s rabbit boot")
}

func (rabbitMQ) rekey(ctx context.Context, s *server, known *matcher) error {
	return s.converse(ctx, func(ctl *session) error {
		users, err := ctl.ask("", 3)
		if err != nil {
			return err
		}
		var changes strings.Builder
		for _, user := range users {
			if standIn, err := known.match(rabbitVerifier(user[1], user[2])); err != nil {
				return err
			} else if standIn != nil {
				fmt.Fprintln(&changes, toBase64([]byte(user[0])), toBase64(standIn))
			}
		}
		if again, err := ctl.ask(changes.String()+"\n", 0); err != nil {
			return err
		} else if len(again) > 0 { // It failed, and the script's next try has begun.
			return ctl.failure(nil)
		}
		return nil
	}, rabbitClient, rabbitDialogue)
}

func rabbitVerifier(stored, module string) verifier {
	const saltLength = 4
	h := rabbitHashes[module]
	if h == nil || len(stored) <= saltLength {
		return verifier{}
	}
	salt := stored[:saltLength]
	return verifier{stored, func(password []byte) string { return salt + string(sum(h, []byte(salt), password)) }, 1}
}
