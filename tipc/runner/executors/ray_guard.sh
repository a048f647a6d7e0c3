# Ends a Ray worker's last job when the worker dies, which Ray does not do. Comes after family.sh.
# Its input ends with the worker, and descriptor $1 then holds the job's token.
# It is an orphan, because Ray kills a worker's children with it.
# It also holds the worker's connection open, so tipc learns of the death only once the job is gone.
{
  unset TMOUT members
  read -r _
  read -r token <&"$1"
  [[ $token ]] && kill_family "$token"
} <&0 &
