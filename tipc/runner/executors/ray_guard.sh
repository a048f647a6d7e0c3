# Ends a Ray worker's last job when the worker dies, which Ray does not do. Comes after family.sh.
# It reads each job's token from the worker, and is an orphan, because Ray kills a worker's children with it.
# It also holds the worker's connection open, so tipc learns of the death only once the job is gone.
{
  unset TMOUT members
  while read -r line; do token=$line; done
  [[ $token ]] && kill_family "$token"
} <&0 &
