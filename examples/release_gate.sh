#!/usr/bin/env bash
# Stop a release unless the model passes its audit. Needs no server.
# Usage: release_gate.sh MODEL TRAIN TEST

unskew audit "$2" --test "$3" --model "$1" --label approved --favorable yes \
    --sensitive sex --sensitive employment --report audit.html
status=$?

case $status in
    0) echo "Release allowed." ;;
    10) echo "Release stopped: the model is past a limit. audit.html says why." ;;
    11) echo "Release stopped: there is too little evaluation data to tell." ;;
    *) echo "Release stopped: the audit could not run." ;;
esac
exit $status
