import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.rules.Rule;
import org.apache.spark.sql.execution.*;
import org.apache.spark.sql.execution.exchange.ShuffleExchangeExec;
import org.apache.spark.util.CallSite;
import scala.runtime.AbstractFunction1;
import scala.runtime.BoxedUnit;

/**
 * With one shuffle partition, a shuffle only gathers rows. Doing that in memory gives the same
 * rows in one task, where each shuffle would cost a stage and its files.
 */
public class NoShuffle extends AbstractFunction1<SparkSessionExtensions, BoxedUnit> {
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    extensions.injectColumnar(
        session ->
            new ColumnarRule() {
              public Rule<SparkPlan> preColumnarTransitions() {
                return new Gather();
              }
            });
    return BoxedUnit.UNIT;
  }

  static class Gather extends Rule<SparkPlan> {
    public SparkPlan apply(SparkPlan plan) {
      if (plan.conf().numShufflePartitions() > 1) return plan;
      // Without one, every RDD walks the stack to learn where it was made.
      plan.sparkContext().setCallSite(new CallSite("test", "test"));
      if (plan instanceof ShuffleExchangeExec shuffle) {
        return new CoalesceExec(1, apply(shuffle.child()));
      }
      return plan.mapChildren(this::apply);
    }
  }
}
